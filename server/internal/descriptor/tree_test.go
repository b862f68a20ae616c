package descriptor

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestWildcardsMatchAsAScanOfTheFileWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(letters string) (s string) {
		for range random.IntN(6) {
			s += string(letters[random.IntN(len(letters))])
		}
		return s
	}
	for size := range 40 { // with and without an index
		var root Node
		var values []string
		var patterns []*regexp.Regexp
		for range size {
			value := text("aab*")
			if n, added := root.Add(Entry{"k", value}); added == slices.Contains(values, value) {
				t.Fatalf("%q among %q: added is %t", value, values, added)
			} else if added {
				n.Rule = &Rule{Name: value}
				values, patterns = append(values, value), append(patterns, regexp.MustCompile("^"+strings.ReplaceAll(value, "*", ".*")+"$"))
			}
		}
		for range 100 {
			value, want := text("aaabb*"), -1
			if value != "" {
				want = slices.Index(values, value)
			}
			for i := 0; i < len(values) && want < 0; i++ {
				if IsWildcard(values[i]) && patterns[i].MatchString(value) {
					want = i
				}
			}
			if want < 0 {
				want = slices.Index(values, "")
			}
			if got := root.Match([]Entry{{"k", value}}); (got == nil) != (want < 0) || got != nil && got.Name != values[want] {
				t.Fatalf("%q among %q met %+v, want number %d", value, values, got, want)
			}
		}
	}
}
