// Command search measures how well the catalogue ranks tools for labelled queries.
//
//	go run ./bench/search [-embeddings URL] [-toole FOLDER] [-misses] [API...]
//
// It reads the API descriptions that make interop-install fetches, and the model-labelled queries in
// the folder queries, where any one of a line's tools is right. With no API named, it runs them all.
// Tune on the others only: a held-out API that guides a change is held out no more.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/model"
	"github.com/fermata/fermata/internal/outbound"
)

type options struct {
	modules, toole    string
	embeddings, model string
	misses            bool
	names             []string
}

func main() {
	var o options
	flag.StringVar(&o.modules, "modules", "interop/node_modules", "the `folder` of the npm packages that hold the API descriptions")
	flag.StringVar(&o.toole, "toole", "", "a `folder` with ToolE's tools.json and queries.jsonl, to run as toole-odd and toole-even")
	flag.StringVar(&o.embeddings, "embeddings", "", "the base `URL` of an OpenAI-compatible server, to search by meaning too")
	flag.StringVar(&o.model, "model", "all-MiniLM-L6-v2", "the embedding model's `name`")
	flag.BoolVar(&o.misses, "misses", false, "print each query whose tool is not among the first five")
	flag.Parse()
	o.names = flag.Args()
	if err := run(context.Background(), o, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, out io.Writer) error {
	suites := suitesOf(o)
	for _, name := range o.names {
		if !slices.ContainsFunc(suites, func(s suite) bool { return s.name == name }) {
			return fmt.Errorf("there are no queries for %q", name)
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "API\tqueries\tfirst\tfirst 3\tfirst 5\tnamed\tnDCG@5\trecall@5")
	groups := map[string]*tally{tuned: {}, heldOut: {}}
	for _, s := range suites {
		if len(o.names) > 0 && !slices.Contains(o.names, s.name) {
			continue
		}
		result, err := s.measure(ctx, o, out)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		fmt.Fprintf(table, "%s\t%v\n", s.name, result)
		cmp.Or(groups[s.group], new(tally)).add(result)
	}
	for _, group := range []string{tuned, heldOut} {
		if groups[group].queries > 0 {
			fmt.Fprintf(table, "all %s\t%v\n", group, groups[group])
		}
	}
	return table.Flush()
}

func (s suite) measure(ctx context.Context, o options, out io.Writer) (total tally, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	source, err := s.tools(ctx)
	if err != nil {
		return total, err
	}
	queries, err := s.queries()
	if err != nil {
		return total, err
	}
	tools := catalog.New()
	if err := tools.Add(source); err != nil {
		return total, err
	}
	if o.embeddings != "" {
		client := outbound.New(outbound.Options{})
		defer client.Close()
		router, err := model.NewRouter(model.Config{Embedding: model.Endpoint{BaseURL: o.embeddings, Model: o.model}}, client, client)
		if err != nil {
			return total, err
		}
		tools.SetEmbedder(strictEmbedder{router.Embedding, fail})
		defer tools.SetEmbedder(nil)
		tools.AwaitEmbedded()
	}
	for _, query := range queries {
		found, err := query.search(ctx, tools)
		if err != nil {
			return total, fmt.Errorf("%q: %w", query.Query, err)
		}
		result := query.judge(found)
		if total.add(result); o.misses && result.firstFive == 0 {
			fmt.Fprintf(out, "%s: %q wants %s, found %s\n", s.name, query.Query, query.Tools, found[:min(len(found), depth)])
		}
	}
	return total, context.Cause(ctx)
}

// A strictEmbedder ends the run at the model's first failure, after which a search would quietly go by words.
type strictEmbedder struct {
	catalog.Embedder
	fail context.CancelCauseFunc
}

func (e strictEmbedder) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	vectors, err := e.Embedder.Embed(ctx, texts)
	if err != nil {
		e.fail(err)
	}
	return vectors, err
}
