package direct

import (
	"cmp"
	"compress/gzip"
	"context"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
)

// A body gives its connection back once it has been read to the end. It may be closed during a read.
type body struct {
	content  io.Reader // which reads nothing past its end
	ctx      context.Context
	release  func(complete bool)
	released atomic.Bool
}

func (b *body) Read(data []byte) (int, error) {
	n, err := b.content.Read(data)
	if err == nil {
		return n, nil
	}
	complete := err == io.EOF //nolint:errorlint // a wrapped EOF is a broken connection
	if b.end(complete); !complete {
		err = cmp.Or(context.Cause(b.ctx), err)
	}
	return n, err
}

func (b *body) Close() error {
	b.end(false)
	return nil
}

func (b *body) end(complete bool) {
	if !b.released.Swap(true) {
		b.release(complete)
	}
}

var acceptGzip = []string{"gzip"}

// askForGzip does so in a copy of the request, in the cases where net/http would.
func askForGzip(request *http.Request) (_ *http.Request, asked bool) {
	if request.Header["Accept-Encoding"] != nil || request.Header["Range"] != nil || request.Method == http.MethodHead {
		return request, false
	}
	asking := *request
	asking.Header = maps.Clone(request.Header)
	asking.Header["Accept-Encoding"] = acceptGzip
	return &asking, true
}

func decompress(reply *http.Response) {
	if !strings.EqualFold(reply.Header.Get("Content-Encoding"), "gzip") {
		return
	}
	compressed := reply.Body
	reply.Body = gzipBody{compressed, sync.OnceValues(func() (*gzip.Reader, error) { return gzip.NewReader(compressed) })}
	reply.Header.Del("Content-Encoding")
	reply.Header.Del("Content-Length")
	reply.ContentLength, reply.Uncompressed = -1, true
}

// A gzipBody opens at its first read, since a stream may be silent for long.
type gzipBody struct {
	io.Closer
	open func() (*gzip.Reader, error)
}

func (b gzipBody) Read(data []byte) (int, error) {
	plain, err := b.open()
	if err != nil {
		return 0, err
	}
	return plain.Read(data)
}
