package builtin

import (
	"context"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine/discovery"
	"github.com/fermata/fermata/internal/engine/journal"
	"github.com/fermata/fermata/protocol"
)

// The functions below serve atp.tools.*, with the same results as a client's tools.* methods.

func (c Call) tools() discovery.Tools {
	c.Viewer.Demand("")
	return c.Viewer.Tools(c.Scope)
}

func searchTools(ctx context.Context, call Call) (journal.Result, error) {
	options, err := params[protocol.SearchOptions](call.Args, "query")
	if err != nil {
		return journal.Result{}, err
	}
	return encode(call.tools().Search(ctx, options))
}

func listTools(ctx context.Context, call Call) (journal.Result, error) {
	page, err := params[protocol.ToolListParams](call.Args, "source")
	if err != nil {
		return journal.Result{}, err
	}
	return encode(call.tools().Page(ctx, page))
}

func describeTools(ctx context.Context, call Call) (_ journal.Result, err error) {
	var wanted protocol.DescribeParams
	if codec.Unmarshal(call.Args, &wanted.Names) != nil { // fails unless each name is a separate argument
		if wanted, err = params[protocol.DescribeParams](call.Args, "names"); err != nil {
			return journal.Result{}, err
		}
	}
	return encode(call.tools().Describe(ctx, wanted))
}
