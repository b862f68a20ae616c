//go:build integration && unix

package envoy_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/server"
)

func TestIntegrationClientCertificatesAndTheirRenewal(t *testing.T) {
	first, second := redistest.NewAuthority(t), redistest.NewAuthority(t)
	cert, key := first.Issue("127.0.0.1")
	files := server.TLSFiles{Cert: cert, Key: key, ClientCA: first.File}
	d := start(t, server.Config{Token: "secret", EnvoyTLS: files})
	over := func(config *tls.Config) client {
		return dial(t, d.EnvoyAddr(), grpc.WithTransportCredentials(credentials.NewTLS(config)))
	}
	old := over(first.ClientConfig())
	old.want("tokens=a", "OK")
	for _, certificates := range [][]tls.Certificate{nil, second.ClientConfig().Certificates} {
		over(&tls.Config{RootCAs: first.ClientConfig().RootCAs, Certificates: certificates}).with("Bearer secret").want("tokens=a", "Unavailable")
	}
	dial(t, d.EnvoyAddr()).want("tokens=a", "Unavailable")
	wantText(t, d.logs.String(), "client didn't provide a certificate")

	cert, key = second.Issue("127.0.0.1")
	check(t, os.Rename(cert, files.Cert))
	over(first.ClientConfig()).want("tokens=a", "OK: ok 98")
	wantText(t, d.logs.String(), "the old ones stay")
	check(t, errors.Join(os.Rename(key, files.Key), os.Rename(second.File, files.ClientCA)))
	over(second.ClientConfig()).want("tokens=a", "OK: ok 97")
	over(&tls.Config{RootCAs: second.ClientConfig().RootCAs, Certificates: first.ClientConfig().Certificates}).want("tokens=a", "Unavailable")
	old.want("tokens=a", "OK: ok 96")

	files.ClientCA = files.Key
	_, err := server.New(server.Config{Listen: "127.0.0.1:0", Admin: server.Off, Envoy: "127.0.0.1:0", EnvoyTLS: files})
	wantText(t, fmt.Sprint(err), "holds no certificate")
}
