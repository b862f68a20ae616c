package rulefile

import (
	"bytes"
	"io"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weir/weir/internal/view"
)

// decode returns a file's text, with every line end as LF. It is UTF-8 unless a byte-order
// mark says otherwise.
func decode(file io.Reader, size int64) (string, error) {
	text, err := readAll(transform.NewReader(file, encoding.BOMOverride(transform.Nop)), size)
	return view.String(endLinesWithLF(text)), err
}

// readAll is io.ReadAll, which takes no more memory than size if that is enough.
func readAll(r io.Reader, size int64) ([]byte, error) {
	data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err := data.ReadFrom(r)
	return data.Bytes(), err
}

// endLinesWithLF replaces each CR LF, and each CR alone, in place.
func endLinesWithLF(text []byte) []byte {
	done, rest, more := bytes.Cut(text, []byte{'\r'})
	for more {
		var line []byte
		line, rest, more = bytes.Cut(bytes.TrimPrefix(rest, []byte{'\n'}), []byte{'\r'})
		done = append(append(done, '\n'), line...)
	}
	return done
}

// checkIsText refuses what decode makes of a file in another encoding.
func checkIsText(text string) *Error {
	before, _, found := strings.Cut(text, "\x00")
	if !found {
		return nil
	}
	return &Error{Line: 1 + strings.Count(before, "\n"), Cause: "this is not text in UTF-8, or in UTF-16 with a byte-order mark", Fix: "save the file as UTF-8 text"}
}

// trim removes the spaces and invisible characters that come with pasted text.
func trim(text string) string {
	if visible := func(c byte) bool { return c > ' ' && c <= '~' }; text != "" && visible(text[0]) && visible(text[len(text)-1]) {
		return text
	}
	return strings.TrimFunc(text, func(r rune) bool { return r <= ' ' || (r > '~' && (unicode.IsSpace(r) || unicode.Is(unicode.Cf, r))) })
}

// trimCurlyQuotes removes the quotes that a word processor writes, which YAML takes for text.
func trimCurlyQuotes(text string) string { return strings.Trim(text, "“”„‘’«»") }

// unquote removes the quotes around a word, of whichever kind.
func unquote(word string) string {
	if last := len(word) - 1; last > 0 && word[0] == word[last] && strings.IndexByte("\"'`", word[0]) >= 0 {
		return trim(word[1:last])
	}
	if word != "" && word[0] > '~' {
		return trim(trimCurlyQuotes(word))
	}
	return word
}
