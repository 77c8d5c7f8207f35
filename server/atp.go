package server

import (
	"net/http"

	"github.com/fermata/fermata/internal/api/atp"
	"github.com/fermata/fermata/internal/audit"
)

func (s *Server) newATP(config Config) http.Handler {
	return atp.New(atp.Options{
		Engine: s.engine, Identity: s.identity, Redact: audit.Redact, Logger: s.logger,
		KindOf: func(source string) atp.Kind { return config.Sources[source].atpKind() },
	})
}

// atpKind is custom for the zero Source, which stands for the program's tools or a client's.
func (s Source) atpKind() atp.Kind {
	if s.OpenAPI != "" {
		return atp.OpenAPI
	}
	return atp.Custom
}
