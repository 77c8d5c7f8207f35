package store

import "context"

// A Location is PostgreSQL at URL or, if that is empty, SQLite in Dir.
type Location struct{ Dir, URL string }

// String describes the location, without any password.
func (l Location) String() string {
	if l.URL == "" {
		return l.Dir
	}
	return Describe(l.URL)
}

// Open opens the store, and creates it if need be.
func (l Location) Open(ctx context.Context) (*Store, error) {
	if l.URL == "" {
		return Open(ctx, l.Dir)
	}
	return OpenPostgres(ctx, l.URL)
}
