//go:build unix

// Package pgtest starts a real PostgreSQL for a test, on loopback and in a temporary folder.
//
// The server is as durable as in production, and sorts text by a language's rules where it
// can, as most do. Without one installed the test fails. Only tests and benchmarks import this package.
package pgtest

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/jackc/pgx/v5"

	"github.com/fermata/fermata/internal/testkit/unprivileged"
)

// Password is in every URL, so that a test can look for it where it must not be.
const Password = "pg-password-7c1e"

// T is the part of a test that a server needs.
type T = unprivileged.T

// A Server is a PostgreSQL that the end of its test stops.
type Server struct {
	t         T
	bin       string
	folder    *unprivileged.Folder
	address   *net.TCPAddr
	stop      func()
	databases atomic.Int32
}

// Start takes a second or two. Subtests can share a server, each with a [Server.Database].
func Start(t T) *Server {
	t.Helper()
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is valid
	s := &Server{t: t, bin: filepath.Dir(unprivileged.Find(t, "postgresql", "initdb", debian...)), folder: unprivileged.NewFolder(t)}
	s.folder.Writef("password", Password)
	out, err := s.command("initdb", "-D", "data", "-U", "fermata", "--pwfile", "password", "-A", "scram-sha-256", "--no-sync",
		"-E", "UTF8", "--locale", "C", "--locale-provider", "icu", "--icu-locale", "en").CombinedOutput()
	if err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	s.address = s.folder.FreeAddress()
	s.Resume()
	t.Cleanup(s.Crash)
	return s
}

func (s *Server) command(name string, args ...string) *exec.Cmd {
	return s.folder.Command(filepath.Join(s.bin, name), args...)
}

// Address is the server's host and port.
func (s *Server) Address() string { return s.address.String() }

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://fermata:%s@%s/%s?sslmode=disable", Password, s.address, database)
}

// Database creates an empty one, and returns its URL.
func (s *Server) Database(t T) string {
	t.Helper()
	name := fmt.Sprint("test", s.databases.Add(1))
	conn := Connect(t, s.url("postgres"))
	defer conn.Close(t.Context())
	if _, err := conn.Exec(t.Context(), "CREATE DATABASE "+name); err != nil {
		t.Fatal(err)
	}
	return s.url(name)
}

// Copy dumps one database with pg_dump, and restores that into another with pg_restore.
func (s *Server) Copy(t T, fromURL, toURL string) {
	t.Helper()
	for _, cmd := range []*exec.Cmd{
		s.command("pg_dump", "--format=custom", "--file=dump", fromURL),
		s.command("pg_restore", "--dbname="+toURL, "dump"),
	} {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatal(err, string(out))
		}
	}
}

// Dump returns a database as pg_dump's SQL, with an INSERT for each row and binary values as escaped text.
func (s *Server) Dump(t T, url string) string {
	t.Helper()
	cmd := s.command("pg_dump", "--inserts", "--no-owner", url)
	cmd.Env = append(cmd.Env, "PGOPTIONS=-c bytea_output=escape")
	out, err := cmd.Output()
	if err != nil {
		t.Fatal("pg_dump:", err)
	}
	return string(out)
}

// Connect returns a connection that the end of the test closes.
func Connect(t T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// Crash stops the server with no checkpoint, so that it must recover from its log.
func (s *Server) Crash() { s.stop() }

// Resume starts the server again on its port, and waits until it answers.
func (s *Server) Resume() {
	s.t.Helper()
	cmd := s.command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(s.address.Port), "-k", "", "-N", "200")
	s.stop = s.folder.Serve(cmd, "log", syscall.SIGQUIT, func() error { return s.ping(s.url("postgres")) })
}

func (s *Server) ping(url string) error {
	conn, err := pgx.Connect(s.t.Context(), url)
	if err != nil {
		return err
	}
	return conn.Close(s.t.Context())
}

// Log returns what the server has said since it last started.
func (s *Server) Log() string { return s.folder.Read("log") }
