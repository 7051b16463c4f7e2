package release

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/types"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/types/typeutil"
)

// TestJSONFields reads the Go types behind the JSON output, and so also covers the
// fields that appear only in rare states. The types may move or be renamed: each
// document that the release writes must be contained in one that is written now.
// TestRoutes and TestCommandOutput tie the documents to routes and commands.
func TestJSONFields(t *testing.T) {
	t.Parallel()
	released, current := versions(t)
	candidates := current.documents(t)
	all := facts{}
	for _, old := range released.documents(t) {
		closest := slices.MinFunc(candidates, func(a, b document) int {
			return cmp.Compare(len(old.shape.missingFrom(a.shape)), len(old.shape.missingFrom(b.shape)))
		})
		if lost := old.shape.missingFrom(closest.shape); len(lost) > 0 {
			t.Errorf("true of the JSON that the release writes at %s, and not of its closest match, at %s:\n\t%s",
				old.place, closest.place, strings.Join(lost, "\n\t"))
		}
		for fact := range old.shape {
			all[fact] = true
		}
	}
	wantKept(t, all, all,
		".models[].pools[].backends[].slot_limit is a whole number", // the status
		".candidates[].predicted_ms is always present",              // explain
		".decisions[].pool is a string",
		".plans[].simulated is a boolean",
		".confidence is a number") // classify
}

// A document is a value that the program writes as JSON.
type document struct {
	place string // of the call that writes it
	shape facts
}

// documents finds the values that are passed to json.Encoder.Encode, or to a
// function such as printJSON or writeJSON.
func (v version) documents(t *testing.T) []document {
	t.Helper()
	var found []document
	for _, p := range v.packages(t) {
		for _, file := range p.Syntax {
			for node := range ast.Preorder(file) {
				call, ok := node.(*ast.CallExpr)
				if !ok || len(call.Args) == 0 || !writesJSON(typeutil.StaticCallee(p.TypesInfo, call)) {
					continue
				}
				at := p.Fset.Position(call.Pos())
				d := document{fmt.Sprintf("%s/%s:%d", p.Name, filepath.Base(at.Filename), at.Line), facts{}}
				d.shape.addArgument(p.TypesInfo, call.Args[len(call.Args)-1])
				found = append(found, d)
			}
		}
	}
	return found
}

func writesJSON(f *types.Func) bool {
	return f != nil && (strings.HasSuffix(f.Name(), "JSON") || f.FullName() == "(*encoding/json.Encoder).Encode")
}

// addArgument describes an expression. A map literal with constant keys counts
// as a struct with those fields.
func (f facts) addArgument(info *types.Info, argument ast.Expr) {
	literal, isLiteral := argument.(*ast.CompositeLit)
	if _, isMap := info.TypeOf(argument).Underlying().(*types.Map); !isLiteral || !isMap {
		f.addType("", info.TypeOf(argument), nil)
		return
	}
	for _, element := range literal.Elts {
		pair := element.(*ast.KeyValueExpr)
		if key := info.Types[pair.Key].Value; key != nil {
			f.addType("."+strings.Trim(key.String(), `"`), info.TypeOf(pair.Value), nil)
		}
	}
}

// addType describes how encoding/json writes a type at a path such as
// ".models[].name". Enclosing holds the types above it, to stop at a recursive one.
func (f facts) addType(path string, t types.Type, enclosing []types.Type) {
	if slices.Contains(enclosing, t) {
		return
	}
	enclosing = append(enclosing, t)
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		f.addType(path, pointer.Elem(), enclosing)
		return
	}
	if hasMethod(t, "MarshalText") {
		f.add("%s is a string", path)
		return
	}
	switch t := t.Underlying().(type) {
	case *types.Struct:
		f.addFields(path, t, enclosing)
	case *types.Map:
		f.addType(path+".*", t.Elem(), enclosing)
	case interface{ Elem() types.Type }: // a slice or an array
		f.addType(path+"[]", t.Elem(), enclosing)
	case *types.Basic:
		for kind, name := range map[types.BasicInfo]string{
			types.IsBoolean: "a boolean", types.IsString: "a string", types.IsNumeric: "a number", types.IsInteger: "a whole number",
		} {
			if t.Info()&kind != 0 {
				f.add("%s is %s", path, name)
			}
		}
	}
}

func (f facts) addFields(path string, s *types.Struct, enclosing []types.Type) {
	for i := range s.NumFields() {
		field := s.Field(i)
		name, options, _ := strings.Cut(reflect.StructTag(s.Tag(i)).Get("json"), ",")
		switch {
		case name == "" && field.Embedded():
			f.addType(path, field.Type(), enclosing)
		case name != "-" && field.Exported():
			fieldPath := path + "." + cmp.Or(name, field.Name())
			f.add("%s exists", fieldPath)
			if !strings.Contains(options, "omit") {
				f.add("%s is always present", fieldPath)
			}
			if _, isPointer := field.Type().Underlying().(*types.Pointer); !isPointer {
				f.add("%s is not a pointer, which could be null", fieldPath)
			}
			f.addType(fieldPath, field.Type(), enclosing)
		}
	}
}

func hasMethod(t types.Type, name string) bool {
	method, _, _ := types.LookupFieldOrMethod(t, true, nil, name)
	return method != nil
}

// addJSON records the fields in the output of a route or a command.
func (f facts) addJSON(source string, output []byte) {
	var value any
	if json.Unmarshal(output, &value) != nil {
		return
	}
	var visit func(path string, value any)
	visit = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, child := range value {
				f.add("%s has %s.%s", source, path, key)
				if !varies[path+"."+key] {
					visit(path+"."+key, child)
				}
			}
		case []any:
			for _, child := range value {
				visit(path+"[]", child)
			}
		}
	}
	visit("", value)
}

// varies holds the fields whose content depends on when one asks, because a timer
// fills them. What is inside them is left to TestJSONFields.
var varies = map[string]bool{
	".autopilot.plans": true, // in the status
	".pools":           true, // in the history, like the next
	".marks":           true,
}
