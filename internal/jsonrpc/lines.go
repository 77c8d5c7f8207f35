package jsonrpc

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/fermata/fermata/protocol"
)

// Lines returns the transport that puts one message on each line of stream, and reads
// messages of up to limit bytes.
func Lines(stream io.ReadWriteCloser, limit int) Transport {
	const bufferBytes = 64 << 10
	return &lines{stream, bufio.NewReaderSize(stream, bufferBytes), bufio.NewWriterSize(stream, bufferBytes), limit}
}

type lines struct {
	stream io.Closer
	reader *bufio.Reader
	writer *bufio.Writer
	limit  int
}

func (l *lines) Read() ([]byte, error) {
	for {
		line, err := l.readLine()
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if len(line) > l.limit {
			return line, TooLarge(l.limit)
		}
		if len(bytes.TrimSpace(bytes.TrimPrefix(line, byteOrderMark))) > 0 {
			return line, nil
		}
		if err != nil {
			return nil, io.EOF
		}
	}
}

// readLine consumes a whole line, but keeps only enough of a long one to tell that it is.
func (l *lines) readLine() (line []byte, err error) {
	for more := true; more && err == nil; {
		var piece []byte
		if piece, more, err = l.reader.ReadLine(); len(line) <= l.limit {
			line = append(line, piece...)
		}
	}
	return line, err
}

func (l *lines) Write(message []byte, more bool) error {
	_, _ = l.writer.Write(message) // a bufio.Writer repeats its first error
	if err := l.writer.WriteByte('\n'); err != nil || more {
		return err
	}
	return l.writer.Flush()
}

func (l *lines) Finish() {}

func (l *lines) Close() { _ = l.stream.Close() }

// TooLarge is the error for a message of more than limit bytes.
func TooLarge(limit int) *protocol.Error {
	return protocol.Errorf(protocol.CodeTooLarge, "the message is larger than the limit of %d bytes", limit).
		WithHint("Send less at a time.")
}
