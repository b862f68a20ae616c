package envoy

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"slices"
	"sync"
)

// certificates are what the files for TLS last held that made sense.
type certificates struct {
	options *Options

	mu     sync.Mutex
	pem    [3][]byte // as last read
	config *tls.Config
	failed string // the last error that was logged
}

// renewing returns a configuration that reads its files again for each connection, which
// costs less than the handshake. While they are half replaced, the old ones go on.
func renewing(o *Options) (*tls.Config, error) {
	c := &certificates{options: o}
	return &tls.Config{GetConfigForClient: c.current}, c.read()
}

func (c *certificates) current(*tls.ClientHelloInfo) (*tls.Config, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.read(); err != nil && err.Error() != c.failed {
		c.failed = err.Error()
		c.options.Log.Error("cannot renew the certificates for Envoy; the old ones stay", "err", err)
	}
	return c.config, nil
}

func (c *certificates) read() (err error) {
	o := c.options
	var pem [3][]byte
	for i, file := range []string{o.Cert, o.Key, o.ClientCA} {
		if file == "" {
			continue
		}
		if pem[i], err = os.ReadFile(file); err != nil {
			return err
		}
	}
	if c.config != nil && slices.EqualFunc(pem[:], c.pem[:], slices.Equal) {
		return nil
	}
	c.pem = pem
	pair, err := tls.X509KeyPair(pem[0], pem[1])
	if err != nil {
		return fmt.Errorf("%s and %s: %w", o.Cert, o.Key, err)
	}
	// A session that was resumed would outlast its client's authority.
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
	if o.ClientCA != "" {
		if config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool(); !config.ClientCAs.AppendCertsFromPEM(pem[2]) {
			return fmt.Errorf("%s holds no certificate in PEM form", o.ClientCA)
		}
	}
	if c.config != nil {
		o.Log.Info("renewed the certificates for Envoy")
	}
	c.config, c.failed = config, ""
	return nil
}
