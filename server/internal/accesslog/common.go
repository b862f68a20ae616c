package accesslog

import (
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/server/internal/address"
)

// parseCommon reads the common format and those that extend it:
//
//	[HOST] PEER - USER [02/Jan/2006:15:04:05 -0700] "GET / HTTP/1.1" 200 12 ["REFERER" "AGENT" [MORE]]
//
// HOST is Apache's vhost_combined. MORE is nginx's "FORWARDED-FOR", or Traefik's
// fields, which end with a duration; anything else there is passed over.
func (p *parser) parseCommon(line string, e *Entry) error {
	// A client chooses its USER, but a quote in that is escaped.
	end := strings.Index(line, `] "`)
	start := strings.LastIndexByte(line[:max(end, 0)], '[')
	if start < 1 {
		return errFormat
	}
	request, rest, ok := cutRequest(line[end+len(`] "`):])
	if !ok {
		return errFormat
	}
	if e.Start = p.commonTime(line[start+1 : end]); e.Start == 0 {
		return errTime
	}
	if !p.commonPeer(line[:start], e) {
		return errPeer
	}
	e.Method, e.Target, _ = strings.Cut(request, " ")
	if space := strings.LastIndexByte(e.Target, ' '); space >= 0 && strings.HasPrefix(e.Target[space:], " HTTP/") {
		e.Target = strings.Trim(e.Target[:space], " ")
	} else if !strings.HasPrefix(e.Target, "/") { // HTTP/0.9 names no version
		return errNotHTTP
	}
	e.Target = unescape(e.Target)

	_, rest, _ = strings.Cut(rest, " ") // the size
	for _, name := range [...]string{"Referer", "User-Agent"} {
		var value string
		if value, rest, ok = cutQuoted(rest); !ok {
			return nil
		}
		p.addHeader(name, unescape(value))
	}
	if hops, _, ok := cutQuoted(rest); ok {
		if _, ok := address.Parse(strings.TrimSpace(hops[strings.LastIndexByte(hops, ',')+1:])); ok {
			p.addHeader(ForwardedFor, hops)
		}
	} else if rest, ok := strings.CutSuffix(rest, "ms"); ok {
		ms, err := strconv.ParseUint(rest[strings.LastIndexByte(rest, ' ')+1:], 10, 32)
		e.Duration, e.Timed = time.Duration(ms)*time.Millisecond, err == nil
	}
	return nil
}

// cutRequest returns the text before `" 200 `, whatever the status, and that after it.
// Traefik does not escape a quote in the request, so the first one need not end it.
func cutRequest(text string) (request, rest string, ok bool) {
	for end := 0; ; end++ {
		next := closingQuote(text[end:])
		if next < 0 {
			return "", "", false
		}
		end += next
		if rest, spaced := strings.CutPrefix(text[end+1:], " "); spaced {
			if status, rest, found := strings.Cut(rest, " "); found && (status == "-" || len(status) <= 3 && isDigits(status)) {
				return text[:end], rest, true
			}
		}
	}
}

// cutQuoted returns the quoted field at the start of text, still escaped, and the next fields.
func cutQuoted(text string) (field, rest string, ok bool) {
	if text, ok = strings.CutPrefix(text, `"`); !ok {
		return "", text, false
	}
	end := closingQuote(text)
	if end < 0 {
		return "", "", false
	}
	return text[:end], strings.TrimPrefix(text[end+1:], " "), true
}

// closingQuote returns the index of the first quote that no backslash escapes, or -1.
func closingQuote(text string) int {
	for at := 0; at < len(text); at += 2 {
		if at += plainRun(text[at:]); at < len(text) && text[at] == '"' {
			return at
		}
	}
	return -1
}

func isDigits(text string) bool {
	for i := range len(text) {
		if text[i]-'0' > 9 {
			return false
		}
	}
	return text != ""
}

// unescape undoes nginx's \x22, and Apache's \" and \t.
func unescape(text string) string {
	if strings.IndexByte(text, '\\') < 0 {
		return text
	}
	plain := make([]byte, 0, len(text))
	for text != "" {
		c, rest := text[0], text[1:]
		if c == '\\' {
			if value, wide, after, err := strconv.UnquoteChar(text, '"'); err == nil && !wide {
				c, rest = byte(value), after
			}
		}
		plain, text = append(plain, c), rest
	}
	return string(plain)
}

// commonPeer reads the fields before the time.
func (p *parser) commonPeer(fields string, e *Entry) bool {
	// Traefik writes the whole of an X-Forwarded-For that it trusts in place of the peer.
	end := 0
	for {
		space := strings.IndexByte(fields[end:], ' ')
		if space < 1 {
			return false
		}
		if end += space; fields[end-1] != ',' {
			break
		}
		end++
	}
	comma := strings.LastIndexByte(fields[:end], ',')
	if second, _, _ := strings.Cut(fields[end+1:], " "); second != "-" && e.setPeer(second) {
		e.Host = fields[:end]
		return true
	}
	p.addHeader(ForwardedFor, fields[:max(comma, 0)])
	return e.setPeer(strings.TrimPrefix(fields[comma+1:end], " "))
}

const commonLayout = "02/Jan/2006:15:04:05 -0700"

// commonTime returns 0 for text that is no time.
func (p *parser) commonTime(text string) int64 {
	const seconds, zone = len("02/Jan/2006:15:04:"), len("02/Jan/2006:15:04:05")
	whole := len(text) == len(commonLayout) && text[seconds]-'0' <= 5 && text[seconds+1]-'0' <= 9
	if !whole {
		return parseTime(text, commonLayout, time.RFC3339)
	}
	past := int64(text[seconds]-'0')*10e9 + int64(text[seconds+1]-'0')*1e9
	if text[:seconds] != p.minuteText || text[zone:] != p.zoneText {
		at := parseTime(text, commonLayout)
		if at == 0 {
			return 0
		}
		p.minuteText, p.zoneText, p.minute = strings.Clone(text[:seconds]), strings.Clone(text[zone:]), at-past
	}
	return p.minute + past
}

// parseTime returns 0 for text in none of the layouts.
func parseTime(text string, layouts ...string) int64 {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return unixNano(t)
		}
	}
	return 0
}
