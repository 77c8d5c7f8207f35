//go:build unix

package main

import (
	"context"
	"fmt"

	"github.com/fermata/fermata/internal/testkit/pgtest"
)

// startPostgres returns the URL of an empty database, which lasts as long as the lab.
func (l *lab) startPostgres() string {
	t := asTest{l}
	url := pgtest.Start(t).Database(t)
	l.addVersions("PostgreSQL " + pgtest.Connect(t, url).PgConn().ParameterStatus("server_version"))
	return url
}

// asTest adapts a lab to the test interface that pgtest takes.
type asTest struct{ lab *lab }

func (asTest) Helper()                           {}
func (t asTest) Context() context.Context        { return t.lab.ctx }
func (t asTest) Cleanup(f func())                { t.lab.lastly = append(t.lab.lastly, f) }
func (asTest) Fatal(args ...any)                 { failf("%s", fmt.Sprint(args...)) }
func (asTest) Fatalf(format string, args ...any) { failf(format, args...) }
