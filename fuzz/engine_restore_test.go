package fuzz_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/shard"
)

var savedAt = time.Unix(1_800_000_000, 0)

// savedCase is a limit, and a plan for key "a".
type savedCase struct{ limit, plan engine.Limit }

// savedCases has each algorithm in format 1, and then what only format 2 or a hold can say.
func savedCases() (all []savedCase) {
	for _, a := range engine.Algorithms() {
		all = append(all, savedCase{limit: engine.Limit{Algorithm: a, Rate: 10, Per: time.Minute}})
	}
	monthly := engine.Limit{Algorithm: engine.FixedWindow, Rate: 10, Per: engine.Month, Zone: "Asia/Beirut", Anchor: 31}
	return append(all,
		savedCase{all[engine.TokenBucket].limit, engine.Limit{Rate: 7, Per: time.Hour}},
		savedCase{monthly, engine.Limit{Algorithm: engine.FixedWindow, Rate: 20, Per: engine.Month, Zone: "UTC"}})
}

// savedState returns a snapshot of keys "a" and "b" less its checksum, and a hold on "a".
func savedState(t testing.TB, saved savedCase) (body, hold []byte) {
	c := clock.NewManual(savedAt.Add(-7 * time.Second))
	lim := newSmallLimiter(t, saved.limit, c)
	defer lim.Close()
	withPlan(t, lim, saved.plan).Take("a", 3)
	lim.Charge("b", 25)
	c.Advance(7 * time.Second)
	h, _ := withPlan(t, lim, saved.plan).Reserve("a", 4)
	hold, err := h.MarshalBinary()
	var snapshot bytes.Buffer
	if err := errors.Join(err, lim.Save(&snapshot)); err != nil {
		t.Fatal(err)
	}
	return snapshot.Bytes()[:snapshot.Len()-crc32.Size], hold
}

// checkRestore loads any bytes under a right checksum. They must be refused
// whole, or else leave a limiter that works. It reports whether they loaded.
func checkRestore(t *testing.T, limit engine.Limit, body, hold []byte) bool {
	c := clock.NewManual(savedAt.Add(time.Second))
	lim := newSmallLimiter(t, limit, c)
	defer lim.Close()
	lim.Take("resident", 6)
	before, stats := lim.Peek("resident", 5), lim.Stats()
	refused := func(err error) bool {
		if err != nil && !errors.Is(err, engine.ErrDamaged) && !errors.Is(err, engine.ErrNewerFormat) && !errors.Is(err, engine.ErrIncompatible) {
			t.Fatalf("an error of no documented kind: %v", err)
		}
		return err != nil
	}

	sum := crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli))
	loaded := !refused(lim.Restore(bytes.NewReader(binary.LittleEndian.AppendUint32(slices.Clone(body), sum))))
	switch after := lim.Peek("resident", 5); {
	case lim.Limit() != limit:
		t.Fatalf("Restore changed the limit to %+v", lim.Limit())
	case loaded && after.Remaining != 10:
		t.Fatalf("a key outlived Restore: %+v", after)
	case !loaded && (after != before || lim.Stats().Keys != stats.Keys || lim.Peek("b", 10).Remaining != 10):
		t.Fatalf("a failed Restore left %+v and %+v, from %+v and %+v", after, lim.Stats(), before, stats)
	}
	h, err := lim.RestoreHold(hold)
	if settled := h.Settle(0); refused(err) && settled {
		t.Fatalf("RestoreHold gave a Hold with the error %v", err)
	}

	var again bytes.Buffer
	if err := errors.Join(lim.Save(&again), lim.Restore(&again)); err != nil {
		t.Fatalf("what was loaded cannot be saved and loaded: %v", err)
	}
	for _, key := range []string{"a", "b"} {
		d := lim.Take(key, 5)
		if d.Remaining < 0 || d.Remaining > 5 || d.RetryAfter < 0 || d.RetryAfter > d.ResetAfter || d.ResetAfter <= 0 {
			t.Fatalf("Take(%q, 5) = %+v", key, d)
		}
		// A counter has two windows, and a date in the future can add most of a third.
		if !isBucket(limit.Algorithm) && d.ResetAfter > 3*limit.Per {
			t.Fatalf("%q is held past its windows: %+v", key, d)
		}
		if int64(d.ResetAfter) < min(lastInstant-c.NowNano(), 1<<62) {
			if c.Advance(d.ResetAfter); !lim.Take(key, 10).Allowed {
				t.Fatalf("%q is not rested after %+v", key, d)
			}
		}
	}
	return loaded
}

func FuzzRestore(f *testing.F) {
	all := savedCases()
	for i, saved := range all {
		body, hold := savedState(f, saved)
		f.Add(uint8(i), body, hold)
	}
	f.Fuzz(func(t *testing.T, which uint8, body, hold []byte) {
		checkRestore(t, all[int(which)%len(all)].limit, body, hold)
	})
}

// alterations returns data cut at each byte, and with each byte replaced by a few
// others and by the longest numbers. Bytes from skip to resume are left alone.
func alterations(data []byte, skip, resume int) (all [][]byte) {
	for i, b := range data {
		if skip <= i && i < resume {
			continue
		}
		all = append(all, data[:i])
		for _, with := range [][]byte{{0}, {b ^ 1}, {b ^ 0x80}, binary.AppendUvarint(nil, 1<<61), binary.AppendUvarint(nil, math.MaxInt64), binary.AppendUvarint(nil, math.MaxInt64-1)} {
			all = append(all, slices.Concat(data[:i], with, data[i+1:]))
		}
	}
	return all
}

func TestRestoreOfAlteredBytes(t *testing.T) {
	for _, saved := range savedCases() {
		t.Run(saved.limit.Algorithm.String(), func(t *testing.T) {
			body, hold := savedState(t, saved)
			if !checkRestore(t, saved.limit, body, hold) {
				t.Fatal("the unaltered snapshot was refused")
			}
			outcomes := map[bool]int{}
			// The middle is the hash's secret, of which any value is valid.
			for _, altered := range alterations(body, 24+2*len(saved.limit.Zone), shard.SecretSize) {
				outcomes[checkRestore(t, saved.limit, altered, hold)]++
			}
			for _, altered := range alterations(hold, 0, 0) {
				checkRestore(t, saved.limit, body, altered)
			}
			if outcomes[true] == 0 || outcomes[false] == 0 {
				t.Errorf("%d loaded and %d were refused; want some of each", outcomes[true], outcomes[false])
			}
		})
	}
}
