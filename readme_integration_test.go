//go:build integration

package weir

import (
	"archive/zip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/weir/weir"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, dir string, env []string, command string) string {
	t.Helper()
	words := strings.Fields(command)
	cmd := exec.Command(words[0], words[1:]...)
	var stderr strings.Builder
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// publish returns a folder that serves the checkout's packages as a module proxy does.
func publish(t *testing.T) string {
	proxy := t.TempDir()
	dir := filepath.Join(proxy, module, "@v")
	check(t, os.MkdirAll(dir, 0o700))
	goMod, err := os.ReadFile("go.mod")
	check(t, err)
	for name, text := range map[string]string{"list": "v1.0.0\n", "v1.0.0.info": `{"Version":"v1.0.0"}`, "v1.0.0.mod": string(goMod)} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	file, err := os.Create(filepath.Join(dir, "v1.0.0.zip"))
	check(t, err)
	defer file.Close()
	archive := zip.NewWriter(file)
	for name := range strings.FieldsSeq(run(t, ".", nil, "git ls-files --cached --others --exclude-standard *.go *.lua go.mod go.sum :!benchmarks")) {
		data, err := os.ReadFile(name)
		check(t, err)
		w, err := archive.Create(module + "@v1.0.0/" + name)
		check(t, err)
		_, err = w.Write(data)
		check(t, err)
	}
	check(t, archive.Close())
	return proxy
}

func TestIntegrationTheReadmeLeadsToABuild(t *testing.T) {
	readme, err := os.ReadFile("README.md")
	check(t, err)
	steps := regexp.MustCompile("(?s)```sh\n(go get .*?)\n```\\s*```go\n(package main.*?)```").FindSubmatch(readme)
	if steps == nil {
		t.Fatal("the README has no go get with a program after it")
	}
	// The other modules come from this machine's cache, and none goes into it.
	run(t, ".", nil, "go mod download")
	cache := filepath.Join(run(t, ".", nil, "go env GOMODCACHE"), "cache", "download")
	env := []string{
		"GOPROXY=file://" + publish(t) + ",file://" + cache, "GOMODCACHE=" + t.TempDir(),
		"GOFLAGS=-modcacherw -trimpath", "GOSUMDB=off", "GOPRIVATE=", "GONOPROXY=", "GOWORK=off",
	}
	dir := t.TempDir()
	run(t, dir, env, "go mod init example")
	run(t, dir, env, string(steps[1]))
	check(t, os.WriteFile(filepath.Join(dir, "main.go"), steps[2], 0o600))
	if got := run(t, dir, env, "go run ."); got != "true\n40\nfalse" {
		t.Errorf("the example printed %q", got)
	}
	// Nothing is missing for the other packages that the manual shows, either.
	for _, pkg := range []string{"httplimit", "fastlimit", "grpclimit", "rules", "sharedlimit", "promlimit", "admin"} {
		run(t, dir, env, "go list -deps "+module+"/server/"+pkg)
	}
}
