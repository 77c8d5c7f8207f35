package store

import (
	"context"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fermata/fermata/protocol"
)

// needsPerson must match the text in its partial indexes. Rows from earlier releases have only pause_reason set.
const needsPerson = `(needs_person OR pause_reason = 'approval' OR pause_reason = 'oauth')`

// List returns a page of executions, newest first. An empty User or Status matches any.
func (s *Store) List(ctx context.Context, params protocol.ListParams) (*protocol.ExecutionPage, error) {
	before := int64(math.MaxInt64)
	if params.Cursor != "" {
		var err error
		if before, err = strconv.ParseInt(params.Cursor, 36, 64); err != nil {
			return nil, protocol.Errorf(protocol.CodeInvalidParams, "cursor is not the nextCursor of an earlier page")
		}
	}
	sought, err := s.searchFor(ctx, params.Query)
	if err != nil {
		return nil, err
	}
	if params.Script != "" {
		sought.terms = append(sought.terms, scriptTerm(params.Script))
	}
	page := &protocol.ExecutionPage{}
	query, args := listing(params, sought, before)
	err = s.db.each(ctx, query, args, func(r row) error {
		if len(page.Executions) == params.Limit {
			page.NextCursor = strconv.FormatInt(before, 36)
			return nil
		}
		var summary protocol.ExecutionSummary
		err := r.Scan(append(summaryFields(&summary), &before)...)
		page.Executions = append(page.Executions, summary)
		return err
	})
	return page, err
}

// A search is a parsed query: either an id prefix, or words with the rarest first.
type search struct {
	idPrefix string
	terms    []string
}

// idStart matches the start of an id, with or without its prefix, and with any ellipsis that a listing showed.
var idStart = regexp.MustCompile(`(?i)^\s*(?:ex_(\w+)|([a-z2-7]{6,}))[…\s.]*$`)

func (s *Store) searchFor(ctx context.Context, query string) (sought search, err error) {
	if parts := idStart.FindStringSubmatch(query); parts != nil {
		sought.idPrefix = "ex_" + strings.ToUpper(parts[1]+parts[2])
		found, err := only[bool](ctx, s.db, `SELECT EXISTS (SELECT 1 FROM executions WHERE id >= $1 AND id < $2)`, sought.idPrefix, sought.idPrefix+"~")
		if found || err != nil {
			return sought, err
		}
	}
	counts := map[string]int{}
	for _, term := range words(query) {
		if counts[term], err = only[int](ctx, s.db, `SELECT count(*) FROM (SELECT 1 FROM terms WHERE term = $1 LIMIT 5000) AS some_rows`, term); err != nil {
			return sought, err
		}
	}
	if len(counts) == 0 && strings.TrimSpace(query) != "" {
		return sought, protocol.Errorf(protocol.CodeInvalidParams, "query has no letters or digits").WithHint("Give words of a tool, an argument or an approver, or the start of an id.")
	}
	return search{terms: slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return counts[a] - counts[b] })}, nil
}

// listing builds List's query. It includes only the filters in use, so that the planner can pick the best index for each mix.
func listing(params protocol.ListParams, sought search, before int64) (query string, args []any) {
	from, order, where, args := `executions`, `seq`, ``, []any{before, params.Limit + 1}
	filter := func(inUse bool, condition string, value any) {
		if inUse {
			args = append(args, value)
			where += ` AND ` + strings.Replace(condition, "?", "$"+strconv.Itoa(len(args)), 1)
		}
	}
	if len(sought.terms) > 0 { // SQLite joins in the order given
		from, order = `terms AS first CROSS JOIN executions`, `first.execution`
		filter(true, `seq = first.execution AND first.term = ?`, sought.terms[0])
		for _, term := range sought.terms[1:] {
			filter(true, `EXISTS (SELECT 1 FROM terms WHERE term = ? AND execution = first.execution)`, term)
		}
	}
	filter(sought.idPrefix != "", `seq IN (SELECT seq FROM executions WHERE id >= ?`, sought.idPrefix)
	filter(sought.idPrefix != "", `id < ?)`, sought.idPrefix+"~")
	filter(params.User != "", `user_name = ?`, params.User)
	filter(params.Status != "", `status = ?`, string(params.Status))
	filter(params.Since != 0, `created_at >= ?`, params.Since)
	filter(params.Until != 0, `created_at < ?`, params.Until)
	if params.NeedsPerson {
		where += ` AND ` + needsPerson
	}
	if params.OutcomeUnknown {
		where += ` AND outcome_unknown`
	}
	return `SELECT ` + summaryColumns + `, seq FROM ` + from + ` WHERE ` + order + ` < $1` + where + ` ORDER BY ` + order + ` DESC LIMIT $2`, args
}
