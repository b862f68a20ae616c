package route

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestASimplePathReadsAsAnyOtherWould(t *testing.T) {
	var tree Tree[string]
	var patterns []Pattern
	for _, text := range []string{"/*", "/", "/a", "/a/*", "/{id}/b", "/a/{id}", "/*/*/*/*/*/*/*/*/{id}/*", "/a.b/b"} {
		pattern, err := ParsePattern(text)
		if err != nil {
			t.Fatal(err)
		}
		*tree.At(&pattern), patterns = text, append(patterns, pattern)
	}
	describe := func(p *Path) (all []string) {
		for _, text := range tree.Match(nil, p) {
			all = append(all, *text)
		}
		p.Params(patterns, "id", func(value string) { all = append(all, strings.Clone(value)) })
		for i := range patterns {
			if patterns[i].MatchesPlainly(p) {
				all = append(all, "plainly "+patterns[i].text)
			}
		}
		return append(all, p.Canonical(), p.Key(patterns[2:]))
	}
	random, pieces, simple := rand.New(rand.NewPCG(1, 2)), []string{"/a", "/A", "/b", "/B", "/a", "/Z@", "/", ".b", "?", "%41", ";"}, 0
	var quick Path
	for range 20_000 {
		target := "/"
		for range random.IntN(14) {
			target += pieces[random.IntN(1+random.IntN(len(pieces)))]
		}
		if strings.HasPrefix(target, "//") {
			target = target[1:]
		}
		if quick.Set(target); quick.only == "" {
			continue
		}
		simple++
		raw, _, _ := strings.Cut(target, "?")
		slow := Path{raw: raw, Suffixed: random.IntN(2) == 0}
		slow.findChoices()
		if quick.Suffixed = slow.Suffixed; !slices.Equal(describe(&quick), describe(&slow)) {
			t.Fatalf("%s: got %q, want %q", target, describe(&quick), describe(&slow))
		}
	}
	if simple < 10_000 {
		t.Errorf("only %d paths were compared", simple)
	}
}
