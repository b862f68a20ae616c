package rulefile

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/server/internal/keys"
)

func randomText(random *rand.Rand, pieces ...string) string {
	var text strings.Builder
	for range 1 + random.IntN(8) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

func TestLinesAreCutAsTheLibrariesCutThem(t *testing.T) {
	random, s, quick := rand.New(rand.NewPCG(1, 2)), splitter{buffer: bufio.NewReader(nil)}, 0
	for range 20_000 {
		line := randomText(random, "k9", "é", `"`, `"a b"`, `""`, ",", ";", "|", "\t", " ", "\v", "\u00a0", "\u0085", "\x01", "\x7f", "\xa0", "#")
		if got, want := appendFields(nil, line), strings.Fields(line); !slices.Equal(got, want) {
			t.Fatalf("the words of %q: got %q, want %q", line, got, want)
		}
		for _, separator := range separators {
			if got, ok := appendCells(nil, line, byte(separator)); ok {
				if quick++; !slices.Equal(got, s.parseRecord(line, separator)) {
					t.Fatalf("%q cut at %q: got %q, want %q", line, separator, got, s.parseRecord(line, separator))
				}
			}
		}
		text := randomText(random, "a", "\r", "\n", "\r\n")
		if got := string(endLinesWithLF([]byte(text))); got != strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text) {
			t.Fatalf("%q became %q", text, got)
		}
	}
	if quick < 50_000 {
		t.Errorf("only %d lines were compared", quick)
	}
}

func TestAUsualKeyHasNothingToRefuse(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 20_000 {
		key := randomText(random, "1", ".", "-", "/", "_", "E", "+", "*", "$", "md5", ":", " ", "é")
		for _, not := range notKeys {
			if isUsualKey(key) && not.pattern.MatchString(key) {
				t.Fatalf("%q passes, though it %s", key, not.cause)
			}
		}
	}
}

// Some of the keys and ids are longer than a page, and clients have several keys.
func TestADirectoryAgreesWithMaps(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	keyOf := func(i int) string { return fmt.Sprint("k", i, strings.Repeat("x", i%300+i/1995*pageSize)) }
	var old *Directory
	var oldKeys map[string]string
	for range 3 {
		config := &Config{Limits: map[string]Limit{"a": {Rate: "1/s"}}, Rules: []Rule{{Limit: "a", Tier: []string{"free", "paid"}}}}
		config.Clients.Keys = map[string]string{}
		want, ids := map[string]string{}, map[string]bool{}
		for _, i := range random.Perm(2000)[:1500] {
			listed, id := keyOf(i), "c"+keyOf(i/2*2)
			want[listed], ids[id] = []string{"free", "paid"}[i/2%2]+" "+id, true
			if random.IntN(2) == 0 {
				listed = fmt.Sprintf("sha256:%x", keys.Digest(listed))
			}
			config.Clients.Keys[listed] = want[keyOf(i)]
		}
		plan, err := Compile(config)
		if err != nil {
			t.Fatal(err)
		}
		d, added, removed := &plan.Clients, 0, 0
		for i := range 2000 {
			key, id := keyOf(i), "c"+keyOf(i)
			if got := d.Verify(key); (got != Client{}) != (want[key] != "") || want[key] != "" && (d.TierName(got.Tier)+" "+got.ID != want[key] || d.TierOf(got.ID) != got.Tier) {
				t.Fatalf("key %d stands for %.40q in tier %d, want %.40q", i, got.ID, got.Tier, want[key])
			}
			if sum := keys.Digest(key); d.HasID(id) != ids[id] || d.Verify(string(sum[:])) != (Client{}) {
				t.Fatalf("key %d: its id is wrongly listed or missing, or its digest passes for it", i)
			}
			if want[key] != "" && oldKeys[key] == "" {
				added++
			} else if want[key] == "" && oldKeys[key] != "" {
				removed++
			}
		}
		if old != nil {
			if gotAdded, gotRemoved := d.Diff(old); gotAdded != added || gotRemoved != removed {
				t.Errorf("%d keys added and %d removed, want %d and %d", gotAdded, gotRemoved, added, removed)
			}
		}
		old, oldKeys = d, want
	}
}

func TestCompileSeesWhatChangedSinceParse(t *testing.T) {
	for name, c := range map[string]struct {
		change    func(*Config)
		key, want string
	}{
		"nothing":         {func(*Config) {}, "first", "acme"},
		"a key added":     {func(c *Config) { c.Clients.Keys["k2"] = "paid new" }, "k2", "new"},
		"a key revoked":   {func(c *Config) { delete(c.Clients.Keys, "k1") }, "k1", ""},
		"the environment": {func(*Config) { t.Setenv("ACME_KEY", "second") }, "second", "acme"},
		"the file":        {func(c *Config) { c.Clients.File = "" }, "first", ""},
		// The line is read in the way that puts a tier of the rules second.
		"the rules": {func(c *Config) { c.Rules[0].Tier = []string{"paid", "gold"} }, "k3,pro,x", "y"},
	} {
		t.Setenv("ACME_KEY", "first")
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "clients"), []byte("${ACME_KEY} paid acme\nk3,pro,x gold y\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		config, err := Program{}.Parse(filepath.Join(dir, "rules"), []byte("limits: {a: 1/s}\nclients: {file: clients, keys: {k1: paid old}}\nrules: [{tier: [paid, pro], limit: a}]"))
		if err != nil {
			t.Fatal(err)
		}
		c.change(config)
		plan, err := Compile(config)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := plan.Clients.Verify(c.key).ID; got != c.want {
			t.Errorf("%s: %s stands for %q, want %q", name, c.key, got, c.want)
		}
	}
}
