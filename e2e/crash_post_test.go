//go:build unix

package e2e

import (
	"bytes"
	"context"
	"io"
	"net/http"

	"github.com/fermata/fermata/internal/jsonrpc"
)

// post makes one JSON-RPC request with the given key or token. Only a refusal has a [protocol.Code].
func post[Result any](ctx context.Context, web *http.Client, url, key, method string, params any) (*Result, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/rpc", bytes.NewReader(rpcRequest(1, method, params)))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + key}}
	response, err := web.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	result := new(Result)
	return result, jsonrpc.DecodeReply(body, result)
}
