//go:build integration

package main

import (
	"compress/gzip"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testproc"
)

// yesterday returns a day's log in two halves: 2,000 customers, a few of them brisk, and a scraper.
func yesterday() (morning, evening string) {
	var halves [2]strings.Builder
	for second := range 86400 {
		request := func(addr string) {
			at := time.Date(2026, 1, 5, 0, 0, second, 0, time.UTC).Format("02/Jan/2006:15:04:05 -0700")
			fmt.Fprintf(&halves[second/43200], "%s - - [%s] \"GET /api/items HTTP/1.1\" 200 5 \"-\" \"curl\"\n", addr, at)
		}
		if who := second / 43; who < 2000 && second%43 < 4+who%9+who%101/100*(14+who/101) {
			request(fmt.Sprintf("198.18.%d.%d", who/256, who%256))
		}
		for n := 0; n < 10 && second/300 == 169; n++ {
			request("203.0.113.7")
		}
	}
	return halves[0].String(), halves[1].String()
}

// The commands of the manual's section print what it says that they do.
func TestIntegrationChoosingLimitsAsTheManualSays(t *testing.T) {
	_, section, _ := strings.Cut(readText(t, "../../docs/operations.md"), "## Choose limits before enforcing them\n")
	section, _, _ = strings.Cut(section, "\n## ")
	blocks := regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(section, -1)
	if len(blocks) < 2 {
		t.Fatal("the section has no rules file and commands")
	}
	t.Setenv("PATH", filepath.Dir(testproc.Binary(t))+string(os.PathListSeparator)+os.Getenv("PATH"))
	morning, evening := yesterday()
	var packed strings.Builder
	w := gzip.NewWriter(&packed)
	fmt.Fprint(w, morning)
	w.Close()
	inFolderWith(t, map[string]string{"rules.yaml": blocks[0][1], "access.log": evening, "access.log.1.gz": packed.String()})
	for _, block := range blocks[1:] {
		for _, step := range strings.Split("\n"+block[1], "\n$ ")[1:] {
			command, want, _ := strings.Cut(step, "\n")
			// A last line of dots stands for the rest.
			want, cut := strings.CutSuffix(strings.TrimSpace(want), "...")
			out, err := exec.Command("sh", "-c", command).CombinedOutput()
			if got := strings.TrimSpace(string(out)); err != nil || got != want && (!cut || !strings.HasPrefix(got, want)) {
				t.Errorf("$ %s\n%s\n%v; the manual has:\n%s", command, got, err, want)
			}
		}
	}
	if !strings.Contains(readText(t, "report.html"), "ip=203.0.113.7") {
		t.Error("the page lacks the scraper")
	}
}
