//go:build integration && unix

package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// An Authority signs certificates for one test.
type Authority struct {
	// File holds the authority's own certificate.
	File string

	t      testing.TB
	own    tls.Certificate
	client tls.Certificate
}

// NewAuthority makes an authority that nothing else trusts.
func NewAuthority(t testing.TB) *Authority {
	t.Helper()
	a := &Authority{t: t}
	a.own, a.File, _ = a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	a.client, _, _ = a.sign(&x509.Certificate{Subject: pkix.Name{CommonName: "client"}})
	return a
}

// Issue returns the files of a certificate for a host's name or address, which a client can use too.
func (a *Authority) Issue(host string) (certFile, keyFile string) {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: host}}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	_, certFile, keyFile = a.sign(template)
	return certFile, keyFile
}

// ClientConfig trusts the authority, and presents a certificate of its making.
func (a *Authority) ClientConfig() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(a.own.Leaf)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{a.client}}
}

func (a *Authority) sign(template *x509.Certificate) (cert tls.Certificate, certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	a.check(err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	signer := a.own
	if template.IsCA {
		signer = tls.Certificate{Leaf: template, PrivateKey: key}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	a.check(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	a.check(err)
	certFile, keyFile = a.write("CERTIFICATE", signed), a.write("PRIVATE KEY", private)
	cert, err = tls.LoadX509KeyPair(certFile, keyFile)
	a.check(err)
	return cert, certFile, keyFile
}

func (a *Authority) write(kind string, der []byte) (file string) {
	file = filepath.Join(a.t.TempDir(), "file.pem")
	a.check(os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	return file
}

func (a *Authority) check(err error) {
	if err != nil {
		a.t.Fatal(err)
	}
}
