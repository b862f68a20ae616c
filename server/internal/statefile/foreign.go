package statefile

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	stateName    = regexp.MustCompile(`(?i)(^|[^a-z])(weir)?(state|snap|snapshot)(file)?([^a-z]|$)`)
	documentName = regexp.MustCompile(`(?i)\.(txt|md|ya?ml|json|toml|conf|cfg|ini|env|csv|log|go|sh|py|pem|key|token)$`)
	// otherMagic starts the usual formats that http.DetectContentType does not know.
	otherMagic = regexp.MustCompile(`^(SQLite format 3|\x7fELF|REDIS\d{4})`)
)

// foreign reports whether the file at path is plainly some other file, named by
// mistake. Damage can leave anything in a state file, so it takes evidence: a
// place where no daemon has kept state, and contents of a known other kind.
func foreign(path string) bool {
	if lock, err := os.Stat(path + lockSuffix); err == nil && lock.Size() == 0 || stateName.MatchString(filepath.Base(path)) {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(f, 512)) // Read reports a failure
	text := string(head)
	if strings.HasPrefix(text, magic) || strings.HasPrefix(magic, text) {
		return false
	}
	switch kind := http.DetectContentType(head); {
	case kind == "application/octet-stream":
		return otherMagic.Match(head)
	case strings.HasPrefix(kind, "text/plain"):
		// One line, or one line repeated, is what overwriting leaves.
		lines := strings.Split(text, "\n")
		return documentName.MatchString(path) || len(slices.Compact(lines[:len(lines)-1])) > 1
	}
	return true
}
