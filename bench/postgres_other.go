//go:build !unix

package main

func (*lab) startPostgres() string {
	failf("PostgreSQL is started only on Unix; leave it out with -contenders")
	return ""
}
