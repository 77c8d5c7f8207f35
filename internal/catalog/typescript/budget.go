package typescript

// A detail says how much of a definition is written.
type detail struct {
	commentDepth, commentBytes int // how deep fields still get comments, and how long one may be
	depth                      int // the deepest nesting of objects
	choices, fields            int // the most members of one union, and fields of one object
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

// unplanned is the level of a definition that fits no tool's budget, and so is omitted.
const unplanned = len(details)

// minUsefulBytes is the remaining budget below which plan stops looking for a type that fits.
const minUsefulBytes = 50

// A draft is a definition written at one level of detail, to see what it would cost.
type draft struct {
	text    string
	reaches []step
}

// A step is a reference to a named type. outside says that no object encloses it, so the type's fields are top-level ones.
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

// An allocation is a definition at the level of detail that fits one tool's budget.
type allocation struct {
	*definition
	afforded int
}

func (p allocation) cost() int {
	return len("type  = ;\n") + len(p.wantedName()) + len(p.draft(p.afforded).text)
}

// plan chooses a level of detail for root and the types that it reaches, nearest first, within a budget. Top-level fields
// get their comments at once, and other types only if budget is left at the end. A type that several tools reach gets the
// most detail that any of them can afford.
func plan(root *definition, budget int) {
	var chosen []allocation
	complete := true
	seen := map[*definition]bool{root: true}
	for queue := []step{{to: root, outside: true}}; len(queue) > 0; queue = queue[1:] {
		next, roomForComments := queue[0], 0
		if next.to == root {
			roomForComments = budget
		} else if next.outside {
			roomForComments = budget / 3
		}
		p, fits := next.to.within(budget, roomForComments)
		if !fits && (!next.outside || budget <= 0) {
			if complete = false; budget < minUsefulBytes {
				break
			}
			continue
		}
		chosen, budget = append(chosen, p), budget-p.cost()
		for _, onward := range p.draft(p.afforded).reaches {
			if !seen[onward.to] {
				seen[onward.to] = true
				queue = append(queue, step{to: onward.to, outside: next.outside && onward.outside})
			}
		}
	}
	for _, p := range chosen {
		if complete {
			budget += p.cost()
			if better, _ := p.within(budget, budget); better.afforded < p.afforded {
				p = better
			}
			budget -= p.cost()
		}
		p.level = min(p.level, p.afforded)
	}
}

// within returns d at the fullest level that fits, or else at the barest.
func (d *definition) within(room, roomForComments int) (p allocation, fits bool) {
	for level, detail := range details {
		p = allocation{d, level}
		if detail.commentDepth == 0 && p.cost() <= room || roomForComments > 0 && p.cost() <= roomForComments {
			return p, true
		}
	}
	return p, false
}
