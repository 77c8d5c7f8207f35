package script

import (
	"encoding/binary"
	"math/rand/v2"

	"github.com/fermata/fermata/sandbox/internal/wire"
)

// A randomSource gives the words of each of its sources in turn. The last never runs out.
type randomSource struct {
	sources []wire.Draws
	current *rand.ChaCha8 // of sources[0], once needed
	drawn   uint64
}

func (s *randomSource) word() uint64 {
	for len(s.sources) > 1 && s.sources[0].Count == 0 {
		s.sources, s.current = s.sources[1:], nil
	}
	if s.current == nil {
		s.current = rand.NewChaCha8([32]byte(s.sources[0].Seed))
	}
	s.sources[0].Count--
	s.drawn++
	return s.current.Uint64()
}

func (s *randomSource) float() float64 { return float64(s.word()>>11) / (1 << 53) }

func (s *randomSource) fill(data []byte) {
	for len(data) > 0 {
		var word [8]byte
		binary.LittleEndian.PutUint64(word[:], s.word())
		data = data[copy(data, word[:]):]
	}
}
