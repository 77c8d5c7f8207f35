package cli

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/fermata/fermata/internal/text/textfile"
)

// caClient returns a client for the authorities of --ca-file, or nil to trust the system's.
func (a *app) caClient() (*http.Client, error) {
	path := cmp.Or(a.caFlag, os.Getenv("FERMATA_CA_FILE"))
	if path == "" {
		return nil, nil
	}
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the CA file: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}}}, nil
}

// pinnedClient returns a client that trusts only p's own certificate, whatever its names, since those seldom include the
// local address. It is nil for a server with no TLS.
func (p serverRecord) pinnedClient() *http.Client {
	if p.Certificate == "" {
		return nil
	}
	verify := func(state tls.ConnectionState) error {
		text, err := os.ReadFile(p.Certificate)
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			if bytes.Equal(block.Bytes, state.PeerCertificates[0].Raw) {
				return nil
			}
		}
		return cmp.Or(err, errors.New("the server's certificate is not the one in "+p.Certificate))
	}
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, VerifyConnection: verify}}}
}
