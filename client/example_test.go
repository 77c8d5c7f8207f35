package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"strings"

	"github.com/fermata/fermata/client"
	"github.com/fermata/fermata/protocol"
)

func Example() {
	ctx := context.Background()
	c, err := client.New(serverURL, client.Options{APIKey: apiKey})
	if err != nil {
		log.Panic(err)
	}
	defer c.Close()

	x, err := c.Execute(ctx, `return context.n * 2`, &protocol.ExecutionConfig{Context: json.RawMessage(`{"n": 21}`)})
	if err != nil {
		log.Panic(err) // the request failed; a failing script shows in x.Status
	}
	fmt.Println(x.Status, string(x.Result))
	// Output: success 42
}

func ExampleLLMHandler() {
	options := client.Options{
		LLM: func(_ context.Context, operation string, request protocol.LLMRequest) (any, error) {
			if operation == protocol.OperationClassify {
				return request.Categories[0], nil
			}
			return strings.ToUpper(request.Prompt), nil // ask your model here
		},
	}
	run(options, `return await Promise.all([
		atp.llm.call({prompt: "hello"}),
		atp.llm.classify({text: "It broke", categories: ["complaint", "praise"]}),
	])`)
	// Output: success ["HELLO","complaint"]
}

func ExampleApprovalHandler() {
	options := client.Options{
		Approval: func(_ context.Context, request protocol.ApprovalRequest) (protocol.Approval, error) {
			if request.Gate != nil {
				return protocol.Approval{}, client.ErrDecline // leave real tool calls to a person
			}
			return protocol.Approval{Approved: true}, nil
		},
	}
	run(options, `return (await atp.approval.request("Carry on?")).approved`)
	// Output: success true
}

func ExampleEmbeddingHandler() {
	options := client.Options{
		Embedding: func(_ context.Context, text string) ([]float64, error) {
			return []float64{float64(strings.Count(text, "cat")), float64(strings.Count(text, "dog"))}, nil
		},
	}
	run(options, `
		await atp.embedding.embed("a cat")
		await atp.embedding.embed("a dog")
		return (await atp.embedding.search("dogs"))[0].text`)
	// Output: success "a dog"
}

func ExampleFunc() {
	type query struct {
		City string `json:"city" jsonschema:"such as Oslo"`
	}
	forecast := client.Func("weather.forecast", "Tomorrow's weather", protocol.ToolMetadata{OperationType: protocol.Read},
		func(_ context.Context, q query) (string, error) {
			return "Rain in " + q.City, nil
		})
	run(client.Options{Tools: []client.Tool{forecast}}, `return await api.weather.forecast({city: "Bergen"})`)
	// Output: success "Rain in Bergen"
}

func ExampleCallback() {
	options := client.Options{
		LLM: func(ctx context.Context, _ string, _ protocol.LLMRequest) (any, error) {
			return string(client.Callback(ctx).Payload), nil
		},
	}
	run(options, `return JSON.parse(await atp.llm.call({prompt: "hi", model: "small"})).options.model`)
	// Output: success "small"
}

func ExampleOptions_events() {
	options := client.Options{
		OnEvent: func(event protocol.Event) {
			if event.Type == protocol.EventLog {
				fmt.Println(event.Log.Message)
			}
		},
	}
	run(options, `console.log("working"); return 1`)
	// Output:
	// working
	// success 1
}

func ExampleClient_Resume() {
	ctx, c := context.Background(), connect(client.Options{})
	defer c.Close()

	x, err := c.Execute(ctx, `return (await atp.approval.request("Ship it?")).approved`, nil)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(x.Status, x.PauseReason)

	// Later, from any client, and after any restart:
	x, err = c.Resume(ctx, x.ID, protocol.Answer{ID: x.Callbacks[0].ID, Result: json.RawMessage(`{"approved": true}`)})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(x.Status, string(x.Result))
	// Output:
	// paused approval
	// success true
}

func ExampleInterruptedError() {
	ctx, stop := context.WithCancel(context.Background())
	c := connect(client.Options{OnEvent: func(protocol.Event) { stop() }})
	defer c.Close()

	_, err := c.Execute(ctx, `await new Promise(done => setTimeout(done, 20_000))`, nil)
	if interrupted, ok := errors.AsType[*client.InterruptedError](err); ok {
		x, err := c.Cancel(context.Background(), interrupted.ExecutionID)
		fmt.Println(x.Status, err)
	}
	// Output: cancelled <nil>
}

func ExampleNewStream() {
	near, far := net.Pipe() // or the pipes of `fermata serve --stdio`
	go func() { _ = shared.ServeStream(context.Background(), far) }()

	c := client.NewStream(near, client.Options{})
	defer c.Close()
	x, err := c.Execute(context.Background(), `return "no key needed"`, nil)
	fmt.Println(string(x.Result), err)
	// Output: "no key needed" <nil>
}
