package accesslog

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

// logOf has a line at each of the seconds, whose path is its number.
func logOf(seconds ...int) string {
	var text strings.Builder
	for i, second := range seconds {
		at := time.Date(2027, 1, 4, 1, 0, second, 0, time.UTC)
		fmt.Fprintf(&text, "192.0.2.1 - - [%s] \"GET /%05d HTTP/1.1\" 200 1 \"-\" \"curl\"\n", at.Format(commonLayout), i)
	}
	return text.String()
}

func upTo(n int) (seconds []int) {
	for second := range n {
		seconds = append(seconds, second)
	}
	return seconds
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	fmt.Fprint(w, text)
	w.Close()
	return packed.String()
}

func TestHowTheTextIsStoredChangesNothing(t *testing.T) {
	plain := logOf(upTo(2000)...) + "junk\n" // several pieces
	want, _, _ := readAll(plain)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for name, c := range map[string]struct {
		text     string
		junkLine int64
	}{
		"CRLF":         {strings.ReplaceAll(plain, "\n", "\r\n"), 2001},
		"CR":           {strings.ReplaceAll(plain, "\n", "\r"), 2001},
		"no last end":  {strings.TrimSpace(plain), 2001},
		"marks":        {"\ufeff" + strings.Replace(plain, "\n", "\n\ufeff", 1), 2001},
		"UTF-16":       {wide, 2001},
		"zeros":        {strings.Repeat("\x00", 100_000) + plain, 2001},
		"blank lines":  {"\n" + strings.ReplaceAll(plain, "\n", "\n \t\n"), 4002},
		"gzip, in two": {gzipped(plain[:999]) + gzipped(plain[999:]), 2001},
		"a split CRLF": {strings.Repeat(" ", pieceSize-1) + "\r\n" + plain, 2002},
	} {
		got, logs, err := readAll(c.text)
		if err != nil || len(got) != 2000 || !slices.Equal(got, want) || logs[0].Unreadable != 1 || logs[0].Mistakes[0].Line != c.junkLine {
			t.Errorf("%s: %d entries, %v, %v", name, len(got), logs[0].Mistakes, err)
		}
	}
}

func TestALineThatIsTooLongIsOneMistake(t *testing.T) {
	for _, size := range []int{maxLine - 1, maxLine, 2*maxLine + 5} {
		for _, end := range []string{"\n", "\r\n", "\r"} {
			got, logs, err := readAll(logOf(1) + strings.Repeat("x", size) + end + logOf(2) + "junk")
			if m := logs[0].Mistakes; err != nil || len(got) != 2 || len(m) != 2 || m[0].Line != 2 || m[1].Line != 4 {
				t.Errorf("%d bytes and %q: %d entries, %v, %v", size, end, len(got), m, err)
			}
		}
	}
}

func TestLogsAreMergedByTime(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var texts []string
	for range 3 {
		seconds := upTo(3000)
		for i := range seconds {
			seconds[i] -= r.IntN(62) // with the step to the next line, up to a minute back
		}
		texts = append(texts, logOf(seconds...))
	}
	got, logs, err := readAll(texts...)
	if err != nil || len(got) != 9000 || logs[0].Late+logs[1].Late+logs[2].Late > 0 {
		t.Fatalf("%d entries, %+v, %v", len(got), logs[0], err)
	}
	if !slices.IsSortedFunc(got, func(a, b string) int { return strings.Compare(a[:8], b[:8]) }) {
		t.Error("the entries are out of order")
	}
	if one, _, _ := readAll(texts[0]); !slices.IsSorted(one) {
		t.Error("the lines of one second have changed their order")
	}
}

func TestOneWrongTimeSpoilsNoOther(t *testing.T) {
	for wrong, late := range map[int]int64{-3000: 1, 1_000_000: 0} {
		got, logs, err := readAll(logOf(slices.Insert(upTo(400), 200, wrong)...))
		if err != nil || len(got) != 401 || logs[0].Late != late || len(slices.CompactFunc(got, func(a, b string) bool { return a[:8] == b[:8] })) < 400 {
			t.Errorf("at second %d: %d entries, %+v, %v", wrong, len(got), logs[0], err)
		}
	}
}

func TestLogsThatAreRefused(t *testing.T) {
	whole := gzipped(logOf(upTo(300)...))
	for text, want := range map[string]string{
		"limits:\n  a: 1/s\n":                   "log: no line can be read (line 1: not in a known format: limits:); the formats are common and combined",
		whole[:len(whole)/2]:                    "log: the gzip data is cut short",
		logOf(5000, 9000) + logOf(upTo(300)...): "name each of them",
	} {
		if _, _, err := readAll(logOf(1), text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestUnreadableLinesAreShownSafely(t *testing.T) {
	_, logs, err := readAll(logOf(1) + strings.Repeat(strings.Join([]string{
		`name - -` + when + `"GET /a?token=SECRET HTTP/1.1" 200 1 "-" "-" "SECRET"`,
		`{"request":{"headers":{"X-Api-Key":["SECRET","SECRET"],"Cookie": ["SECRET`,
		"\x1b[2J\u202e\xff\t.",
	}, "\n")+"\n", 3))
	if err != nil || logs[0].Unreadable != 9 || len(logs[0].Mistakes) != maxShown {
		t.Fatalf("%+v, %v", logs[0], err)
	}
	if shown := fmt.Sprint(logs[0].Mistakes); strings.Contains(shown, "SECRET") || !strings.Contains(shown, `\x1b[2J\u202e\xff\t.`) || !strings.Contains(shown, "GET /a?... HTTP") {
		t.Error(shown)
	}
}
