package sharedlimit

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"time"
)

// The options of a rediss:// URL that name PEM files.
const (
	caOption   = "tls_ca_file"
	certOption = "tls_cert_file"
	keyOption  = "tls_key_file"
)

// tlsFiles are the values of those options.
type tlsFiles struct{ ca, cert, key string }

func tlsFilesOf(query url.Values) tlsFiles {
	return tlsFiles{query.Get(caOption), query.Get(certOption), query.Get(keyOption)}
}

// load reads the files into config. Its errors name options and not paths, which are part of the URL.
func (f tlsFiles) load(config *tls.Config) error {
	if f.ca != "" {
		text, err := readPEM(caOption, f.ca)
		if err != nil {
			return err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return fmt.Errorf("%s holds no PEM certificate", caOption)
		}
	}
	if f.cert == "" && f.key == "" {
		return nil
	}
	if f.cert == "" || f.key == "" {
		return fmt.Errorf("%s and %s go together", certOption, keyOption)
	}
	cert, certErr := readPEM(certOption, f.cert)
	key, keyErr := readPEM(keyOption, f.key)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return fmt.Errorf("%s and %s are not a certificate and its key: %w", certOption, keyOption, err)
	}
	config.Certificates = []tls.Certificate{pair}
	return nil
}

func readPEM(option, path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", option)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", option, errors.Unwrap(err))
	}
	return text, nil
}

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// dialer returns nil, for go-redis's own, if there is no TLS. Otherwise it reads the files for each
// connection, so that renewed certificates need no reload.
//
// The servers that a Cluster or a Sentinel names may have a certificate for the URL's host, or each
// one for its own. Either will do.
func (f tlsFiles) dialer(base *tls.Config, timeout time.Duration) dialFunc {
	if base == nil {
		return nil
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		d := tls.Dialer{NetDialer: &net.Dialer{Timeout: max(0, cmp.Or(timeout, 5*time.Second))}, Config: base.Clone()}
		if err := f.load(d.Config); err != nil {
			return nil, err
		}
		conn, err := d.DialContext(ctx, network, addr)
		if host, _, _ := net.SplitHostPort(addr); errors.As(err, new(x509.HostnameError)) && d.Config.ServerName != host {
			d.Config.ServerName = host
			conn, err = d.DialContext(ctx, network, addr)
		}
		switch {
		case errors.As(err, new(x509.UnknownAuthorityError)):
			err = fmt.Errorf("%w; name the authority's certificate in the option %s", err, caOption)
		case errors.As(err, new(x509.HostnameError)):
			err = fmt.Errorf("%w; write a host that the certificate names in the URL, or have the servers announce theirs", err)
		case errors.As(err, new(tls.RecordHeaderError)):
			err = fmt.Errorf("%w; if the server has no TLS, write redis://", err)
		}
		return conn, err
	}
}
