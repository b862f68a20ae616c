package keys

import (
	"bytes"
	"strings"
)

// AppendLower appends text with its ASCII letters in lower case.
func AppendLower(dst []byte, text string) []byte {
	dst = append(dst, text...)
	added := dst[len(dst)-len(text):]
	for i, c := range added {
		if c-'A' <= 'Z'-'A' {
			added[i] = lower(c)
		}
	}
	return dst
}

func lower(c byte) byte {
	if c-'A' <= 'Z'-'A' {
		return c + 'a' - 'A'
	}
	return c
}

// AppendCanonical appends the one spelling of a name or value of a kind that Repeats:
// percent-decoded, unquoted and in lower case. A Param's is decoded already.
func AppendCanonical(dst []byte, text string, kind Kind) []byte {
	start := len(dst)
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '+' && kind == Query {
			c = ' '
		} else if c == '%' && kind != Param && i+2 < len(text) {
			const digits = "0123456789abcdef"
			if high, low := strings.IndexByte(digits, lower(text[i+1])), strings.IndexByte(digits, lower(text[i+2])); high|low >= 0 {
				c, i = byte(high<<4|low), i+2
			}
		}
		dst = append(dst, lower(c))
	}
	value := bytes.TrimSpace(dst[start:])
	if n := len(value); n >= 2 && value[0] == '"' && value[n-1] == '"' {
		value = value[1 : n-1]
	}
	return append(dst[:start], value...)
}
