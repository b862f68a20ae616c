package keys

import (
	"strconv"
	"strings"

	"github.com/weir/weir/internal/view"
)

// AppendInDatabase appends the key for plain text in a database other than 0, whose keys are plain.
func AppendInDatabase(dst []byte, database int, text string) Key {
	var digits [20]byte
	return Part{Database, view.String(strconv.AppendInt(digits[:0], int64(database), 10))}.Append(append(dst, Marker), text)
}

// InDatabase undoes AppendInDatabase. It reports false for another kind of key, and for text that was too long to keep.
func (k Key) InDatabase() (database, text string, ok bool) {
	if len(k) < 2 || k[0] != Marker || Kind(k[1]) != Database {
		return "", "", false
	}
	database, _, rest := cutField(view.String(k[2:]))
	if text, ok, _ = cutField(rest); !ok {
		return "", "", false
	}
	return database, text, true
}

// parsePlainPart reads the name of a part that is a whole key: "key", or "db:3".
func parsePlainPart(name string) (Part, bool) {
	number, inDatabase := strings.CutPrefix(name, kindNames[Database]+":")
	n, err := strconv.ParseUint(number, 10, 31)
	if inDatabase = inDatabase && err == nil; inDatabase && n > 0 {
		return Part{Database, strconv.FormatUint(n, 10)}, true
	}
	return Part{Kind: Plain}, inDatabase || name == kindNames[Plain]
}
