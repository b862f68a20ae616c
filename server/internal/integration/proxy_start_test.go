//go:build unix && integration

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A proxy is how to run one program on its shipped file, and what docs/proxies.md says of it.
type proxy struct {
	name string
	// command writes the configuration into r.dir.
	command        func(t *testing.T, r *rig) *exec.Cmd
	relaysOnAllow  bool
	failsOpen      bool
	redirectsInner bool // obeys X-Accel-Redirect
	seesUploads    int  // how many of the uploads it can tell from a request with no body
}

var proxies = []proxy{
	{name: "nginx", command: nginxCommand, relaysOnAllow: true, failsOpen: true, redirectsInner: true, seesUploads: 3},
	{name: "caddy", command: caddyCommand, relaysOnAllow: true, failsOpen: true, seesUploads: 1},
	{name: "traefik", command: traefikCommand},
}

// shipped returns a file of docs/deploy with each old string, which must be
// there, replaced by the new one that follows it.
func shipped(t *testing.T, name string, oldnew ...string) string {
	t.Helper()
	text := string(must(os.ReadFile(filepath.Join("..", "..", "..", "docs", "deploy", name)))(t))
	for i := 0; i < len(oldnew); i += 2 {
		if !strings.Contains(text, oldnew[i]) {
			t.Fatalf("%s no longer has %q", name, oldnew[i])
		}
	}
	return strings.NewReplacer(oldnew...).Replace(text)
}

// The addresses in the shipped files.
const (
	shippedWeir      = "127.0.0.1:8080"
	shippedApp       = "127.0.0.1:3000"
	shippedBalancers = "192.0.2.0/24"
)

// confined returns a command whose home and temporary folders are the rig's.
func (r *rig) confined(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = r.dir, []string{"HOME=" + r.dir, "TMPDIR=" + r.dir}
	return cmd
}

func (r *rig) write(t *testing.T, name, text string) string {
	return writeFile(t, filepath.Join(r.dir, name), text)
}

func nginxCommand(t *testing.T, r *rig) *exec.Cmd {
	r.write(t, "site.conf", r.edit(shipped(t, "nginx.conf",
		"listen 80;", "listen "+r.addr+";", shippedWeir, r.weir.Addr, shippedApp, r.app.addr)))
	account := ""
	if os.Geteuid() == 0 { // nginx would otherwise hand its folders to an account that may not exist
		account = "user root;"
	}
	// One process, so that killing it leaves no worker behind.
	main := r.write(t, "main.conf", account+`
		daemon off; master_process off; pid nginx.pid; error_log stderr warn;
		events { worker_connections 4096; }
		http {
			access_log off;
			client_body_temp_path body; proxy_temp_path proxy;
			fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
			include site.conf;
		}`)
	return r.confined("nginx", "-e", "stderr", "-p", r.dir, "-c", main)
}

func caddyCommand(t *testing.T, r *rig) *exec.Cmd {
	host, port, _ := strings.Cut(r.addr, ":")
	r.write(t, "site", r.edit(shipped(t, "Caddyfile",
		":80 {", ":"+port+" {", shippedWeir, r.weir.Addr, shippedApp, r.app.addr)))
	main := r.write(t, "Caddyfile", fmt.Sprintf("{\n\tadmin off\n\tauto_https off\n\tdefault_bind %s\n}\n\nimport site\n", host))
	return r.confined("caddy", "run", "--config", main)
}

func traefikCommand(t *testing.T, r *rig) *exec.Cmd {
	program := os.Getenv("WEIR_TRAEFIK")
	if program == "" {
		t.Skip("WEIR_TRAEFIK does not name a traefik binary")
	}
	r.write(t, "traefik-routes.yaml", shipped(t, "traefik-routes.yaml", shippedWeir, r.weir.Addr, shippedApp, r.app.addr))
	main := r.write(t, "traefik.yaml", shipped(t, "traefik.yaml",
		`":80"`, r.addr, "/etc/traefik", r.dir, shippedBalancers, balancerIP,
		// Left as they are; without them Traefik would call home.
		"checkNewVersion: false", "checkNewVersion: false", "sendAnonymousUsage: false", "sendAnonymousUsage: false"))
	return r.confined(program, "--configFile="+main)
}
