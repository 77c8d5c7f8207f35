//go:build interop

package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// maxResident is what a server with a totalMemory of 1 GiB may take, with its workers.
const maxResident = 1500 << 20

// serveWatched serves with a totalMemory of 1 GiB. Until the test ends it kills a server that
// passes maxResident, and checks that another user's script is answered. moreSources are lines of YAML.
func (s *site) serveWatched(moreSources ...string) *server {
	s.t.Helper()
	s.write("fermata.yaml", s.shop.config()+strings.Join(moreSources, "")+"limits: {totalMemory: 1GiB}\n")
	srv := s.serve()
	var peak, serverPeak int64
	var slowest time.Duration
	var watching sync.WaitGroup
	every := func(interval time.Duration, check func() error) {
		watching.Go(func() {
			for ; s.t.Context().Err() == nil; time.Sleep(interval) {
				if err := check(); err != nil && !errors.Is(err, context.Canceled) {
					s.t.Error(err)
					return
				}
			}
		})
	}
	every(10*time.Millisecond, func() error {
		own, below, program := residentBytes(srv.cmd.Process.Pid)
		own += program // which the workers share
		if peak, serverPeak = max(peak, own+below), max(serverPeak, own); peak > maxResident {
			srv.signal(syscall.SIGKILL)
			return fmt.Errorf("the server and its workers took %d and %d MiB", own>>20, below>>20)
		}
		return nil
	})
	replies := s.startBystander(srv)
	every(0, func() error {
		var got bystanderReply
		if err := replies.Decode(&got); err != nil {
			return cmp.Or(s.t.Context().Err(), err)
		}
		if slowest = max(slowest, time.Duration(got.Nanoseconds)); !strings.Contains(got.Text, `"result":1`) && !strings.Contains(srv.output.String(), "draining") {
			return fmt.Errorf("another user's script got %d %.300s", got.Status, got.Text)
		}
		return nil
	})
	s.t.Cleanup(func() {
		watching.Wait()
		s.t.Logf("peak %d MiB, and %d of the server alone; another user waited at most %v", peak>>20, serverPeak>>20, slowest.Round(time.Millisecond))
	})
	return srv
}

const bystanderURL = "FERMATA_TEST_BYSTANDER_URL"

type bystanderReply struct {
	Nanoseconds int64
	Status      int
	Text        string
}

// startBystander runs another user in a process of its own, or else it would wait for the goroutines that send the flood.
func (s *site) startBystander(srv *server) *json.Decoder {
	cmd := exec.CommandContext(s.t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), bystanderURL+"="+srv.url)
	replies, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = cmd.Wait() }) // it has been killed
	decoder := json.NewDecoder(replies)
	decoder.More() // the flood begins once it is running
	return decoder
}

// init is the bystander's program. It ends when nobody reads its output.
func init() {
	for srv := (&server{url: os.Getenv(bystanderURL)}); srv.url != ""; time.Sleep(50 * time.Millisecond) {
		request, began := string(rpcRequest(1, protocol.MethodExecute, protocol.ExecutionConfig{Code: "return 1"})), time.Now()
		status, reply := srv.postAs("bystander", "/rpc", request)
		if status == 0 { // in a flood, a starved server may drop a connection before it has read the key
			status, reply = srv.postAs("bystander", "/rpc", request)
		}
		fmt.Printf("%s\n", codec.MustMarshal(bystanderReply{time.Since(began).Nanoseconds(), status, reply}))
	}
}

// residentBytes is the private memory of a process, that of all below it, and its mapped files. One that has gone has none.
func residentBytes(pid int) (own, below, mapped int64) {
	var size, pages, shared int64
	statm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	_, _ = fmt.Sscan(string(statm), &size, &pages, &shared)
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			id, _ := strconv.Atoi(child)
			its, descendants, _ := residentBytes(id)
			below += its + descendants
		}
	}
	return (pages - shared) * int64(os.Getpagesize()), below, shared * int64(os.Getpagesize())
}

// postAs makes a request on a new connection. A failure to make it has the status 0.
func (s *server) postAs(user, path, body string) (status int, reply string) {
	request, err := http.NewRequest(http.MethodPost, s.url+path, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	request.Close = true
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "X-Api-Key": {apiKey}, "X-User-Id": {user}}
	response, err := (&http.Client{Timeout: patience}).Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // one cut short is not what the test wants
	return response.StatusCode, string(text)
}
