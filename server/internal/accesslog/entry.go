// Package accesslog reads the requests in web servers' access logs, in order of time.
package accesslog

import (
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/weir/weir/server/internal/address"
)

// Formats names those that are read.
const Formats = "common and combined format (nginx, Apache, Traefik), Caddy's JSON and Traefik's JSON"

// ForwardedFor is the header in which proxies name the client.
const ForwardedFor = "X-Forwarded-For"

// Entry is one request. It and its strings are valid only while it is being visited.
type Entry struct {
	// Start is when the request came, in Unix nanoseconds. In a log without
	// durations it is the line's one time, which for nginx is the request's end.
	Start int64
	// Duration is known if Timed is set.
	Duration time.Duration
	Peer     netip.Addr // not valid for a Unix socket

	Method, Host, Target string
	Timed, HasBody       bool

	headers []header
	line    int64
	piece   *piece
}

type header struct{ name, value string } // the name is in canonical form

// Lines appends the values of a header to scratch.
func (e *Entry) Lines(scratch []string, name string) []string {
	for _, h := range e.headers {
		if h.name == name {
			scratch = append(scratch, h.value)
		}
	}
	return scratch
}

// First returns the first value of a header, or "".
func (e *Entry) First(name string) string {
	for _, h := range e.headers {
		if h.name == name {
			return h.value
		}
	}
	return ""
}

// Why a line cannot be read.
var (
	errFormat  = errors.New("not in a known format")
	errJSON    = errors.New("broken JSON")
	errNoEntry = errors.New("JSON that records no request")
	errTime    = errors.New("no time that can be read")
	errPeer    = errors.New("the client is not an IP address")
	errNotHTTP = errors.New("the request is not HTTP")
	errTooLong = errors.New("longer than 1 MiB")
)

// A time must be one that the clock can hold, with room for the longest period and ban.
const (
	lastSecond  = 7_258_118_400 // the start of the year 2200
	maxDuration = 366 * 24 * time.Hour
)

// parser reads lines of any of the formats.
type parser struct {
	headers []header // of the entries so far, which share its array
	// Many lines in a row have the same minute.
	minuteText, zoneText string
	minute               int64
}

// parse fills e, which must be zero, from a line that is not empty.
func (p *parser) parse(line string, e *Entry) (err error) {
	first := len(p.headers)
	if line[0] == '{' {
		err = p.parseJSON(line, e)
	} else {
		err = p.parseCommon(line, e)
	}
	switch e.headers = p.headers[first:]; {
	case err != nil:
		return err
	case e.Start <= 0 || e.Duration < 0 || e.Duration > maxDuration:
		return errTime
	case !isMethod(e.Method) || e.Target == "":
		return errNotHTTP
	}
	if e.Host == "" && e.Target[0] != '/' { // a whole URL, as is sent to a proxy
		if _, rest, found := strings.Cut(e.Target, "://"); found {
			e.Host = rest[:strings.IndexAny(rest+"/", "/?#")]
		}
	}
	return nil
}

func isMethod(text string) bool {
	for i := range len(text) {
		if c := text[i]; c|0x20-'a' > 'z'-'a' && (i == 0 || c != '-' && c != '_') {
			return false
		}
	}
	return text != ""
}

// addHeader passes over what servers write for a header that is absent or secret.
func (p *parser) addHeader(name, value string) {
	if value != "" && value != "-" && value != "REDACTED" {
		p.headers = append(p.headers, header{name, value})
	}
}

// setPeer reads an address, or what servers write for a Unix socket.
func (e *Entry) setPeer(text string) (ok bool) {
	e.Peer, ok = address.Parse(text)
	return ok || text == "unix:" || text == "@"
}

// unixNano returns 0 for a time out of range.
func unixNano(t time.Time) int64 {
	if seconds := t.Unix(); seconds <= 0 || seconds >= lastSecond {
		return 0
	}
	return t.UnixNano()
}
