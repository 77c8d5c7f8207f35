package catalog

import "slices"

const segmentSize = 64

// A pool groups one owner's registered sources into segments, since a search pays for each
// index that it opens. A new source is a segment of its own until there are enough to merge. A merged
// segment is split when half of it is unregistered, so each change costs the same on average.
type pool struct {
	single []*segment // of one source each
	full   []*segment
}

// A segment is a group of sources that share one search index. Its entries are those of its members, concatenated.
type segment struct {
	members []*source // some may be gone
	*toolset
	left int // members not gone; guarded by the registry's lock
}

func (p *pool) add(s *source) {
	s.segment = &segment{members: []*source{s}, toolset: s.toolset, left: 1}
	if p.single = append(p.single, s.segment); len(p.single) < segmentSize {
		return
	}
	full := &segment{left: segmentSize}
	var entries []*Entry
	for _, group := range p.single {
		member := group.members[0]
		member.segment = full
		full.members, entries = append(full.members, member), append(entries, member.entries...)
	}
	full.toolset = searchable(entries)
	p.single, p.full = nil, append(p.full, full)
	go full.words()
}

func (p *pool) remove(s *source) {
	group := s.segment
	s.gone.Store(true)
	if group.left--; group.left > len(group.members)/2 {
		return
	}
	isIt := func(other *segment) bool { return other == group }
	p.single, p.full = slices.DeleteFunc(p.single, isIt), slices.DeleteFunc(p.full, isIt)
	for _, member := range group.members {
		if !member.gone.Load() {
			p.add(member)
		}
	}
}

func (p *pool) empty() bool { return len(p.single)+len(p.full) == 0 }
