package accesslog

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weir/weir/internal/view"
)

const (
	pieceSize = 64 << 10 // how much text is parsed at a time
	maxLine   = 1 << 20
	maxShown  = 5 // unreadable lines of a log
)

// Log is one access log, plain or gzipped. [Merge] fills in what it found there.
type Log struct {
	Name   string
	Reader io.Reader

	Requests, Unreadable int64
	// Late counts the requests that were too far out of order to be put in their place.
	Late int64
	// Mistakes are the first of the unreadable lines.
	Mistakes []Mistake
}

// Mistake is a line that could not be read.
type Mistake struct {
	Line  int64
	Cause string
	// Text is the line's start in printable ASCII, without what may be secret.
	Text string
}

// piece is some lines of a log, and their entries. Its memory is reused once they have all been visited.
type piece struct {
	text      []byte
	entries   []Entry
	headers   []header
	unvisited int
}

var pieces = sync.Pool{New: func() any { return new(piece) }}

// reader turns a log's text into entries.
type reader struct {
	*Log
	parser
	lines int64
}

// read gives send the pieces that have entries, until that returns false.
func (l *Log) read(send func(*piece) bool) error {
	source, err := decode(l.Reader)
	if err != nil {
		return err
	}
	r := reader{Log: l}
	var begun []byte // the line that the last piece ended in
	for atEnd, tooLong := false, false; !atEnd; {
		p, size := pieces.Get().(*piece), min(max(pieceSize, 2*len(begun)), maxLine)
		p.text = slices.Grow(p.text[:0], size)[:size]
		n, err := fill(source, p.text[copy(p.text, begun):])
		if atEnd = errors.Is(err, io.EOF); err != nil && !atEnd {
			return err
		}
		text := view.String(p.text[:len(begun)+n])
		whole := len(text)
		if !atEnd { // a \r at the very end may be half of a line's end
			whole = strings.LastIndexAny(strings.TrimSuffix(text, "\r"), "\r\n") + 1
		}
		lines := text[:whole]
		switch begun = append(begun[:0], text[whole:]...); {
		case len(begun) == maxLine:
			if !tooLong {
				r.lines++
				r.reject(text, errTooLong)
			}
			begun, tooLong = append(begun[:0], text[maxLine-1]), true
		case tooLong && whole > 0:
			_, lines = cutLine(lines, true)
			tooLong = false
		}
		if r.parseLines(lines, p); len(p.entries) == 0 {
			pieces.Put(p)
		} else if !send(p) {
			return nil
		}
	}
	if l.Requests == 0 && l.Unreadable > 0 {
		first := l.Mistakes[0]
		return fmt.Errorf("no line can be read (line %d: %s: %s); the formats are %s", first.Line, first.Cause, first.Text, Formats)
	}
	return nil
}

// decode undoes gzip, and the encoding that a byte order mark names.
func decode(raw io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(raw, pieceSize)
	magic, err := buffered.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if raw = buffered; string(magic) == "\x1f\x8b" {
		if raw, err = gzip.NewReader(buffered); err != nil {
			return nil, err
		}
	}
	return transform.NewReader(raw, unicode.BOMOverride(transform.Nop)), nil
}

// fill is io.ReadFull, except that the end of the text is told from a gzip file cut short.
func fill(r io.Reader, buf []byte) (n int, err error) {
	for more := 0; n < len(buf) && err == nil; n += more {
		more, err = r.Read(buf[n:])
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the gzip data is cut short")
	}
	return n, err
}

// cutLine cuts text at its first \n, \r\n or \r. The last two need anyReturn.
func cutLine(text string, anyReturn bool) (line, rest string) {
	end := strings.IndexByte(text, '\n')
	if anyReturn {
		end = strings.IndexAny(text, "\r\n")
	}
	switch {
	case end < 0:
		return text, ""
	case strings.HasPrefix(text[end:], "\r\n"):
		return text[:end], text[end+2:]
	}
	return text[:end], text[end+1:]
}

// parseLines gives p the entries in text.
func (r *reader) parseLines(text string, p *piece) {
	p.entries, r.headers = p.entries[:0], p.headers[:0]
	anyReturn := strings.IndexByte(text, '\r') >= 0
	for text != "" {
		var line string
		line, text = cutLine(text, anyReturn)
		r.lines++
		// Files that were joined have a mark each, and one truncated under its writer starts with zeros.
		if line = strings.TrimSpace(line); line != "" && (line[0] == 0 || line[0] == "\ufeff"[0]) {
			line = strings.TrimLeft(line, "\x00\ufeff \t")
		}
		if line == "" {
			continue
		}
		n := len(p.entries)
		p.entries = append(p.entries, Entry{line: r.lines, piece: p})
		if err := r.parse(line, &p.entries[n]); err != nil {
			p.entries = p.entries[:n]
			r.reject(line, err)
		}
	}
	p.headers, p.unvisited = r.headers, len(p.entries)
	r.Requests += int64(len(p.entries))
}

func (r *reader) reject(line string, cause error) {
	if r.Unreadable++; len(r.Mistakes) < maxShown {
		r.Mistakes = append(r.Mistakes, Mistake{r.lines, cause.Error(), excerpt(line)})
	}
}

// secrets matches where a line may have credentials, after a group that is kept:
// a query, a string in JSON, and all that follows a request in the common format.
var secrets = regexp.MustCompile(`(\?)\S+|(":\s*\[?\s*"|",")(?:[^"\\]|\\.)+|(" \d{3} ).*`)

func excerpt(line string) string {
	const most = 120
	text := Printable(secrets.ReplaceAllString(line[:min(len(line), 4*most)], "$1$2$3..."))
	if len(text) > most {
		return text[:most] + "..."
	}
	return text
}

// Printable escapes all but printable ASCII, so that text from outside does nothing to a terminal.
func Printable(text string) string {
	quoted := strconv.QuoteToASCII(text)
	return strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(quoted[1 : len(quoted)-1])
}
