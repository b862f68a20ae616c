package rulefile

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// environment replaces the references in one file.
type environment struct {
	used  extent
	spent bool // used has passed its bound
}

// hasReference reports whether text takes something from the environment.
func hasReference(text string) bool { return strings.Count(text, "${") > strings.Count(text, "$${") }

// expand replaces each ${NAME} in text, and each $${ by ${. What it puts in is not read again.
func (e *environment) expand(text string) (string, *Error) {
	if !strings.Contains(text, "${") {
		return text, nil
	}
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		if !found {
			return out.String() + text, nil
		}
		if literal, escaped := strings.CutSuffix(before, "$"); escaped {
			out.WriteString(literal + "${")
			text = after
			continue
		}
		name, rest, closed := strings.Cut(after, "}")
		if !closed || !variableName.MatchString(name) {
			return "", &Error{Cause: "${ is not followed by a variable's name and }", Fix: "write ${NAME}, with no default value, or $${ for the text itself"}
		}
		value, err := e.lookUp(name)
		if err != nil {
			return "", err
		}
		out.WriteString(before + value)
		if text = rest; out.Len()+len(text) > maxValueSize {
			return "", valueTooLong
		}
	}
}

func (e *environment) lookUp(name string) (string, *Error) {
	value, set := os.LookupEnv(name)
	// A secret that was read from a file often ends with a newline.
	if value = trim(value); value == "" {
		state := "not set"
		if set {
			state = "empty"
		}
		return "", &Error{Cause: fmt.Sprintf("the environment variable %.80s is %s", name, state), Fix: "give it a value where Weir runs, or write $${ for the text itself"}
	}
	err := e.used.add(extentOf(value))
	e.spent = err != nil
	return value, err
}
