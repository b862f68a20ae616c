package rulefile

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/weir/weir/internal/view"
)

// notKeys are texts that stand where a key was meant. As keys they would leave
// the client anonymous, and some would let anyone in who guessed them. marks
// spares most keys the pattern: a text that it meets has one of them.
var notKeys = []struct {
	marks      string
	pattern    *regexp.Regexp
	cause, fix string
}{
	{"$%{", regexp.MustCompile(`^(\$[A-Z_][A-Z0-9_]*|\$env:\w+|\$\(\w+\)|%\w+%|\{\{.*\}\})$`), "looks like a variable", "write ${NAME} for one from the environment"},
	{":=$", regexp.MustCompile(`^((?i:sha-?\d+|md5)[:=][[:xdigit:]]{32,}$|\$(2[aby]|argon2id?|apr1)\$)`), "is a kind of digest that is not read", digestFix},
	{"\"'`", regexp.MustCompile("^[\"'`]|[\"'`]$"), "has a stray quote", "remove the quote"},
	{"*/-.", regexp.MustCompile(`^[*/.-]+$`), "has no letter or digit", "start a comment with #, and limit everyone else as tier: anonymous"},
	{"+", regexp.MustCompile(`^\d([.,]\d+)?[Ee]\+\d+$`), "is a number that a spreadsheet has rounded", "format the column as text, and enter the key again"},
}

const digestFix = "write sha256: and what `printf %s KEY | sha256sum` prints"

// checkKey reports whether a plain key is one that a client could send, and was meant to.
func (c *compiler) checkKey(l *listing) bool {
	if isUsualKey(l.key) {
		return true
	}
	if l.key == "" {
		c.failAt(l.at, "the key is missing", "give one, or remove the entry")
		return false
	}
	if strings.ContainsFunc(l.key, unicode.IsSpace) {
		c.failAt(l.at, "the key has a space in it", "write the key alone, and start a title or a note with #")
		return false
	}
	if strings.ContainsFunc(l.key, isUnprintable) {
		c.failAt(l.at, "the key has a character that is invisible, or not UTF-8", "type the key again, and save the file as UTF-8")
		return false
	}
	for _, not := range notKeys {
		if strings.ContainsAny(l.key, not.marks) && not.pattern.MatchString(l.key) {
			c.failAt(l.at, fmt.Sprintf("the key %s %s", showKey(l.writtenKey), not.cause), not.fix+"; if it is the key itself, list its sha256: digest")
			return false
		}
	}
	return true
}

// inUsualKey has the bytes that generated keys are made of.
var inUsualKey = func() (table [256]bool) {
	for _, c := range "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./" {
		table[c] = true
	}
	return table
}()

// isUsualKey reports whether a key is sure to pass checkKey, which nearly all are.
func isUsualKey(key string) bool {
	for i := range len(key) {
		if !inUsualKey[key[i]] {
			return false
		}
	}
	return key != "" && key[0] > '/' // not punctuation alone
}

func isUnprintable(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }

func parseDigest(text string) (sum digest, ok bool) {
	if len(text) != hex.EncodedLen(len(sum)) {
		return sum, false
	}
	_, err := hex.Decode(sum[:], view.Bytes(text))
	return sum, err == nil
}
