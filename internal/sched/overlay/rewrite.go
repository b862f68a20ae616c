package main

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// rewriter edits the text of one file. No edit adds or removes a line, so traces
// and panics point into the real source.
type rewriter struct {
	file    *token.File
	source  []byte
	imports map[string]string // paths, by name
	kept    map[string]bool   // the names of the imports that are still used
	edits   []edit
	err     error
}

type edit struct {
	from, to token.Pos
	text     string
}

func rewrite(name string, source []byte) ([]byte, error) {
	files := token.NewFileSet()
	tree, err := parser.ParseFile(files, name, source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	r := &rewriter{file: files.File(tree.Pos()), source: source, imports: map[string]string{}, kept: map[string]bool{}}
	for _, spec := range tree.Imports {
		r.imports[importName(spec)] = importPath(spec)
	}
	ast.Inspect(tree, r.visit)
	for _, spec := range tree.Imports {
		if !r.kept[importName(spec)] {
			r.replace(spec.Pos(), spec.Path.Pos(), "_ ")
		}
	}
	r.replace(tree.Name.End(), tree.Name.End(), "; import "+strconv.Quote(schedPath))
	return append(r.apply(tree.FileStart, tree.FileEnd), "var _ = sched.Step\n"...), r.err
}

func importPath(spec *ast.ImportSpec) string { return strings.Trim(spec.Path.Value, `"`) }

var majorVersion = regexp.MustCompile(`/v\d+$`)

func importName(spec *ast.ImportSpec) string {
	if spec.Name != nil {
		return spec.Name.Name
	}
	return path.Base(majorVersion.ReplaceAllString(importPath(spec), ""))
}

func (r *rewriter) replace(from, to token.Pos, text string) {
	r.edits = append(r.edits, edit{from, to, text})
}

// apply returns the text between two positions, with the edits made.
func (r *rewriter) apply(from, to token.Pos) (out []byte) {
	slices.SortStableFunc(r.edits, func(a, b edit) int { return cmp.Compare(a.from, b.from) })
	for _, e := range append(r.edits, edit{to, to, ""}) {
		out = append(append(out, r.source[r.file.Offset(from):r.file.Offset(e.from)]...), e.text...)
		from = e.to
	}
	return out
}

func (r *rewriter) refuse(n ast.Node) {
	r.err = errors.Join(r.err, fmt.Errorf("%v: package sched cannot schedule this channel operation", r.file.Position(n.Pos())))
}

func (r *rewriter) visit(n ast.Node) bool {
	switch n := n.(type) {
	case *ast.SelectorExpr:
		if pkg, ok := n.X.(*ast.Ident); ok {
			if name := standIn(r.imports[pkg.Name], n.Sel.Name); name != "" {
				r.replace(n.Pos(), n.End(), "sched."+name)
			} else {
				r.kept[pkg.Name] = true
			}
		}
	case *ast.GoStmt:
		// Unlike the statement, this evaluates the arguments in the new goroutine.
		r.replace(n.Pos(), n.Call.Pos(), "sched.Go(func() { ")
		r.replace(n.End(), n.End(), " })")
	case *ast.CallExpr:
		if f, ok := n.Fun.(*ast.Ident); ok && f.Name == "close" {
			r.replace(f.Pos(), f.End(), "sched.Close")
		}
	case *ast.RangeStmt:
		// A loop that only spins lets time pass, and here the schedule does that.
		if len(n.Body.List) == 0 {
			r.replace(n.Body.Lbrace, n.Body.Lbrace+1, "{ break")
		}
	case *ast.SelectStmt:
		r.selectStatement(n)
		return false
	case *ast.ExprStmt:
		if channel := receivedFrom(n); channel != nil {
			r.replace(n.Pos(), channel.Pos(), "sched.Select(")
			r.replace(n.End(), n.End(), ")")
			ast.Inspect(channel, r.visit)
			return false
		}
	case *ast.UnaryExpr:
		if n.Op == token.ARROW {
			r.refuse(n)
		}
	case *ast.SendStmt:
		r.refuse(n)
	}
	return true
}

// receivedFrom returns c if the statement is <-c, and else nil.
func receivedFrom(s ast.Stmt) ast.Expr {
	if s, ok := s.(*ast.ExprStmt); ok {
		if receive, ok := s.X.(*ast.UnaryExpr); ok && receive.Op == token.ARROW {
			return receive.X
		}
	}
	return nil
}

// selectStatement puts a step before a select that has a default, and turns any
// other into a switch on sched.Select.
func (r *rewriter) selectStatement(s *ast.SelectStmt) {
	blocks := !slices.ContainsFunc(s.Body.List, func(c ast.Stmt) bool { return c.(*ast.CommClause).Comm == nil })
	var channels []string
	for i, clause := range s.Body.List {
		clause := clause.(*ast.CommClause)
		if channel := receivedFrom(clause.Comm); blocks && channel != nil {
			channels = append(channels, r.expression(channel))
			r.replace(clause.Comm.Pos(), clause.Comm.End(), strconv.Itoa(i))
		} else if blocks {
			r.refuse(clause)
		}
		for _, statement := range clause.Body {
			ast.Inspect(statement, r.visit)
		}
	}
	if blocks {
		r.replace(s.Pos(), s.Body.Lbrace+1, "switch sched.Select("+strings.Join(channels, ", ")+") { default: panic(0);")
	} else {
		r.replace(s.Pos(), s.Pos(), "sched.Step(); ")
	}
}

// expression returns the rewritten text of e, for use elsewhere in the file.
func (r *rewriter) expression(e ast.Expr) string {
	inner := *r
	inner.edits = nil
	ast.Inspect(e, inner.visit)
	r.err = inner.err
	return string(inner.apply(e.Pos(), e.End()))
}
