package ledger

import (
	"math/big"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/engine"
)

func TestBucketTicksAreExactOrSlightlySlow(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	wide := func(bits int) int64 { return 1 + rng.Int64N(1<<rng.IntN(bits+1)) }
	var exact, rounded, refused int
	for range 50_000 {
		limit := engine.Limit{Rate: wide(40), Per: time.Millisecond + time.Duration(wide(55)), Burst: wide(40)}
		if limit.Validate() != nil {
			continue
		}
		params, err := NewParams(limit)
		if err != nil {
			refused++
			years := float64(limit.Burst) / float64(limit.Rate) * limit.Per.Hours() / 24 / 365
			if limit.Burst <= 1e9 && years < 70 {
				t.Fatalf("%+v is within the stated range, but: %v", limit, err)
			}
			continue
		}
		if params.tickRate < 1 || params.unit > maxTicks/params.capacity {
			t.Fatalf("%+v: %+v does not fit a double", limit, params)
		}
		ratio := new(big.Rat).Quo(big.NewRat(params.tickRate, params.unit), big.NewRat(limit.Rate*1000, int64(limit.Per)))
		switch {
		case ratio.Cmp(big.NewRat(1, 1)) == 0:
			exact++
		case ratio.Cmp(big.NewRat(1, 1)) > 0 || ratio.Cmp(big.NewRat(999_999, 1_000_000)) < 0:
			t.Fatalf("%+v refills at %s of its rate", limit, ratio.FloatString(9))
		default:
			rounded++
		}
	}
	if exact == 0 || rounded == 0 || refused == 0 {
		t.Errorf("a case was never met: %d exact, %d rounded, %d refused", exact, rounded, refused)
	}
}

func TestKeysAreOpaqueAndDistinct(t *testing.T) {
	minute := engine.Limit{Rate: 5, Per: time.Minute}
	window := engine.Limit{Algorithm: engine.FixedWindow, Rate: 5, Per: time.Minute}
	longer := engine.Limit{Algorithm: engine.FixedWindow, Rate: 5, Per: time.Hour}
	name := func(secret, limitName string, limit engine.Limit, key string) string {
		n := NewNamespace(secret, limitName, limit)
		return n.Key(key)
	}
	shape, seen := regexp.MustCompile(`^weir:\{[\w-]{32}\}$`), map[string]bool{}
	for i, got := range []string{
		name("", "ab", minute, "c"), name("", "a", minute, "bc"), name("a", "b", minute, "c"),
		name("", "ab", minute, ""), name("", "ab", minute, "{slot}"), name("", `ab" "`, minute, "c"),
		name("", "ab", window, "c"), name("", "ab", longer, "c"),
		name("", "ab", minute, strings.Repeat("x", 5000)), name("", "ab", minute, strings.Repeat("x", 5001)),
	} {
		if !shape.MatchString(got) || seen[got] {
			t.Errorf("case %d: %q is malformed or taken", i, got)
		}
		seen[got] = true
	}
	if name("", "ab", minute, "c") != name("", "ab", engine.Limit{Rate: 9, Per: time.Hour, Burst: 2}, "c") {
		t.Error("a bucket's key changes with its rate")
	}
}

// Nodes of different releases share budgets only while they agree on the keys.
func TestKeyFormatIsStable(t *testing.T) {
	n := NewNamespace("secret", "api", engine.Limit{Algorithm: engine.FixedWindow, Rate: 5, Per: time.Minute})
	if got, want := n.Key("alice"), "weir:{jtajUmWSYvqJgCKTenD6GvWMNcUj-a5_}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
