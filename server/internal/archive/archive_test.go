package archive

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
)

func source(name, data string) Source {
	return Source{name, func(w io.Writer) error {
		_, err := io.WriteString(w, data)
		return err
	}}
}

func TestEveryFlipAndTruncationIsRefused(t *testing.T) {
	var buf bytes.Buffer
	if err := Encode(&buf, []Source{source("a", "first"), source("b", "")}); err != nil {
		t.Fatal(err)
	}
	good := buf.Bytes()
	if sections, err := Decode(slices.Clone(good)); err != nil || len(sections) != 2 {
		t.Fatal(sections, err)
	}
	for i := range good {
		bad, want := slices.Clone(good), ErrDamaged
		if bad[i] ^= 0x10; i >= len(Magic) && i < headerSize {
			want = ErrNewer
		}
		if _, err := Decode(bad); !errors.Is(err, want) {
			t.Errorf("byte %d flipped: %v", i, err)
		}
		if _, err := Decode(good[:i]); !errors.Is(err, ErrDamaged) {
			t.Errorf("cut at %d: %v", i, err)
		}
	}
}
