// Package token checks what a client gives against the daemon's token, in constant time.
package token

import (
	"crypto/subtle"
	"strings"

	"github.com/weir/weir/internal/view"
)

// Matches reports whether given is the token.
func Matches(given, token string) bool {
	return subtle.ConstantTimeCompare(view.Bytes(given), view.Bytes(token)) == 1
}

// InHeader reports whether the value of an Authorization header bears the token.
func InHeader(value, token string) bool {
	scheme, given, _ := strings.Cut(value, " ")
	return strings.EqualFold(scheme, "Bearer") && Matches(given, token)
}
