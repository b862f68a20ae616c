package link

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"
)

var (
	// ErrUnanswered marks a request that was sent and got no reply: it may have run, or may yet.
	ErrUnanswered = errors.New("no answer from Redis")
	// ErrUnsent marks a request whose time ran out before it could be sent.
	ErrUnsent = errors.New("no time was left to ask Redis")
	// ErrConnecting marks a request whose time ran out while a connection was being made.
	ErrConnecting = errors.New("no answer from Redis while connecting")
)

// A Refusal is an error with which Redis answered a request.
type Refusal string

// Error adds what to do, where that is known. It leaves out the arguments that Redis quotes after an
// unknown command, which may be a password.
func (r Refusal) Error() string {
	text, _, _ := strings.Cut(string(r), ", with args beginning")
	_, command, named := strings.Cut(text, "no permissions to run the '")
	switch code := r.code(); {
	case named:
		command, _, _ = strings.Cut(command, "'")
		return text + "; add +" + command + " to the user's ACL"
	case code == "NOPERM" || strings.Contains(text, "user executing the script") || strings.Contains(text, "ACL failure"):
		return text + "; the user's ACL needs " + ACL
	case code == "NOAUTH" || code == "WRONGPASS":
		return strings.TrimSuffix(text, ".") + "; check the user and password"
	}
	return text
}

// ACL is all that Weir's user needs.
const ACL = "~weir:* +eval +evalsha +time +get +set +del +pexpireat +@sortedset +select +asking +cluster|slots"

// OfEveryWrite reports whether the server is known to refuse other keys and scripts too. Redis 6
// puts the code of an error inside a script in the middle of its own.
func (r Refusal) OfEveryWrite() bool { return everyWrite.MatchString(string(r)) }

// Midway reports whether the script may have written before it failed. A server that refuses every
// write stops it at the first.
func (r Refusal) Midway() bool {
	return strings.Contains(string(r), "user_script") && !r.OfEveryWrite()
}

var everyWrite = regexp.MustCompile(`(^|: -)(OOM|READONLY|MISCONF|NOREPLICAS|LOADING|BUSY|MASTERDOWN|CLUSTERDOWN) `)

func (r Refusal) code() string {
	code, _, _ := strings.Cut(strings.TrimPrefix(string(r), "ERR "), " ")
	return code
}

func (r Refusal) lastWord() string { return string(r[strings.LastIndexByte(string(r), ' ')+1:]) }

// asRefusal returns the error of a go-redis command as a Refusal, if Redis sent it.
func asRefusal(err error) (Refusal, bool) {
	var reply redis.Error
	if !errors.As(err, &reply) {
		return "", false
	}
	return Refusal(reply.Error()), true
}

// explainHandshake says why a server that took a connection could not be used. The result is never a
// Refusal, since it concerns every request.
func explainHandshake(err error, hasWorked bool) error {
	if refusal, ok := asRefusal(err); ok {
		return errors.New(refusal.Error())
	}
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) || strings.Contains(err.Error(), "remote error: tls")
	if hungUp && !hasWorked {
		return fmt.Errorf("the server hung up, as it does if it wants TLS (rediss://) or a client certificate (tls_cert_file and tls_key_file): %w", err)
	}
	return err
}

// stillConnecting returns ErrConnecting. Silence is also how Redis without TLS answers a TLS client.
func (l *Link) stillConnecting() error {
	if l.usesTLS && !l.hasWorked.Load() {
		return fmt.Errorf("%w; if it has no TLS, write redis://", ErrConnecting)
	}
	return ErrConnecting
}
