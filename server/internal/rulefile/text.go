package rulefile

import (
	"fmt"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decode returns a file's text, with every line end as LF. It is UTF-8 unless a byte-order mark says otherwise.
func decode(data []byte, maxSize int) (string, *Error) {
	if len(data) > maxSize {
		return "", &Error{Cause: fmt.Sprintf("%v: the most is %d MiB", errTooLarge, maxSize>>20), Fix: smallerFix}
	}
	data, _, err := transform.Bytes(encoding.BOMOverride(transform.Nop), data)
	text := strings.ReplaceAll(strings.ReplaceAll(string(data), "\r\n", "\n"), "\r", "\n")
	if nul := strings.IndexByte(text, 0); err != nil || nul >= 0 {
		return "", &Error{
			Line:  1 + strings.Count(text[:max(nul, 0)], "\n"),
			Cause: "this is not text in UTF-8, or in UTF-16 with a byte-order mark", Fix: "save the file as UTF-8 text",
		}
	}
	return text, nil
}

// trim removes the spaces and invisible characters that come with pasted text.
func trim(text string) string {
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
