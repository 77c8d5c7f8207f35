package typescript

// A detail says how much of a definition is written.
type detail struct {
	commentDepth, commentBytes int // objects this deep have comments, this long
	depth                      int // of objects within objects
	choices, fields            int // of one union, and of one object
}

// details go from the fullest to the barest.
var details = [...]detail{
	{commentDepth: 16, commentBytes: 500, depth: 16, choices: 500, fields: 500},
	{commentDepth: 1, commentBytes: 160, depth: 16, choices: 60, fields: 500},
	{depth: 16, choices: 60, fields: 500},
	{depth: 4, choices: 20, fields: 500},
	{depth: 3, choices: 20, fields: 500},
	{depth: 2, choices: 20, fields: 500},
	{depth: 1, choices: 12, fields: 150},
}

// unplanned is the level of a definition that no tool can afford.
const unplanned = len(details)

// A draft is a definition written at one level of detail, to see what it would cost.
type draft struct {
	text    string
	reaches []step
}

// A step leads to a named type. A tool's own fields are in the types that it reaches outside any object.
type step struct {
	to      *definition
	outside bool
}

func (d *definition) draft(level int) *draft {
	if d.drafts[level] == nil {
		made := new(draft)
		w := writer{definition: d, detail: details[level], refer: func(to *definition, at position, _ int) expression {
			made.reaches = append(made.reaches, step{to: to, outside: at.depth == 0})
			return atom(to.wantedName())
		}}
		made.text = w.typeOf(d.schema, position{}).text
		d.drafts[level] = made
	}
	return d.drafts[level]
}

// plan shares a budget among root and the types that it reaches, the nearest first. A type
// that several tools reach gets the most detail that any of them can afford.
func plan(root *definition, budget int) {
	const overhead = len("type  = ;\n")
	seen := map[*definition]bool{root: true}
	for queue := []step{{to: root, outside: true}}; len(queue) > 0 && budget > 0; queue = queue[1:] {
		next := queue[0]
		d := next.to
		level, fits := d.levelWithin(budget, d == root)
		if !fits && !next.outside {
			continue
		}
		d.level = min(d.level, level)
		budget -= overhead + len(d.wantedName()) + len(d.draft(level).text)
		for _, onward := range d.draft(level).reaches {
			if !seen[onward.to] {
				seen[onward.to] = true
				queue = append(queue, step{to: onward.to, outside: next.outside && onward.outside})
			}
		}
	}
}

// levelWithin returns the fullest level that fits, or else the barest. The comments of a
// named type must leave room for the types after it.
func (d *definition) levelWithin(budget int, isRoot bool) (level int, fits bool) {
	for level, detail := range details {
		room := budget
		if detail.commentDepth > 0 && !isRoot {
			room /= 3
		}
		if len(d.draft(level).text) <= room {
			return level, true
		}
	}
	return len(details) - 1, false
}
