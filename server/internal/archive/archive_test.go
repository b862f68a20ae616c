package archive

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func source(name, data string) Source {
	return Source{name, func(w io.Writer) error {
		_, err := io.WriteString(w, data)
		return err
	}}
}

func encoded(t *testing.T, sources ...Source) []byte {
	t.Helper()
	var buf bytes.Buffer
	if err := Encode(&buf, sources); err != nil {
		t.Fatal(err)
	}
	return buf.Bytes()
}

func decode(file []byte) ([]Section, error) { return Decode(bytes.NewReader(file), int64(len(file))) }

func checksummed(b []byte) []byte { return le.AppendUint32(b, crc32.Checksum(b, castagnoli)) }

func TestEveryFlipAndTruncationIsDamage(t *testing.T) {
	good := encoded(t, source("a", "first"), source("b", ""))
	if sections, err := decode(good); err != nil || len(sections) != 2 {
		t.Fatal(sections, err)
	}
	for i := range good {
		for bit := range 8 {
			bad := slices.Clone(good)
			bad[i] ^= 1 << bit
			if _, err := decode(bad); !errors.Is(err, ErrDamaged) {
				t.Errorf("bit %d of byte %d flipped: %v", bit, i, err)
			}
		}
		if _, err := decode(good[:i]); !errors.Is(err, ErrDamaged) {
			t.Errorf("cut at %d: %v", i, err)
		}
		if _, err := decode(checksummed(slices.Clone(good[:i]))); err != nil && !errors.Is(err, ErrDamaged) {
			t.Errorf("cut at %d, under a sound checksum: %v", i, err)
		}
	}
}

func TestANewerVersionIsToldFromGarbage(t *testing.T) {
	next := encoded(t, source("a", "first"))
	next[len(Magic)]++
	for file, want := range map[string]error{
		string(checksummed(next[:len(next)-crc32.Size])): ErrNewer,
		Magic + "\x02\x00\x00\x00":                       ErrNewer,
		Magic + "overwritten from here on":               ErrDamaged,
	} {
		if _, err := decode([]byte(file)); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", file, err, want)
		}
	}
}

func TestSectionsAreReadFromTheFileInAnyOrder(t *testing.T) {
	data := []string{strings.Repeat("0123456", maxChunk), "", "last"}
	file := encoded(t, source("a", data[0]), source("b", data[1]), source("c", data[2]))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	sections, err := decode(file)
	if runtime.ReadMemStats(&after); err != nil || after.TotalAlloc-before.TotalAlloc > maxChunk {
		t.Fatalf("allocated %d bytes: %v", after.TotalAlloc-before.TotalAlloc, err)
	}
	for i, section := range slices.Backward(sections) {
		if got, err := io.ReadAll(section.Data); err != nil || string(got) != data[i] {
			t.Errorf("section %s has %d bytes: %v", section.Name, len(got), err)
		}
	}
}

func TestAFailureToReadIsNotDamage(t *testing.T) {
	file := encoded(t, source("a", "first"))
	in := bytes.NewReader(file)
	sections, err := Decode(in, in.Size())
	if err != nil {
		t.Fatal(err)
	}
	in.Reset(file[:headerSize])
	_, early := Decode(in, int64(len(file)))
	if _, late := io.ReadAll(sections[0].Data); !errors.Is(early, ErrUnreadable) || !errors.Is(late, ErrUnreadable) {
		t.Errorf("while checking: %v; in a section: %v", early, late)
	}
}
