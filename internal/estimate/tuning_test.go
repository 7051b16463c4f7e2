package estimate

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The packages that decide keep their tuned numbers in tuning.go and their bounds in
// limits.go. Elsewhere a number may only count, halve, or convert a unit.
func TestTunedNumbersAreFewAndInTheirTables(t *testing.T) {
	const most = 50
	plain := []string{"0", "0.0", "1", "1.0", "2", "100", "1000", "1e6"}
	tuned := 0
	for _, dir := range []string{".", "../plan", "../../router"} {
		paths, _ := filepath.Glob(filepath.Join(dir, "*.go"))
		for _, path := range paths {
			name, files := filepath.Base(path), token.NewFileSet()
			if strings.HasSuffix(name, "_test.go") || name == "limits.go" {
				continue
			}
			file, err := parser.ParseFile(files, path, nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			for node := range ast.Preorder(file) {
				if spec, ok := node.(*ast.ValueSpec); ok && name == "tuning.go" {
					tuned += len(spec.Names)
				}
				literal, ok := node.(*ast.BasicLit)
				if ok && name != "tuning.go" && (literal.Kind == token.INT || literal.Kind == token.FLOAT) && !slices.Contains(plain, literal.Value) {
					t.Errorf("%s: give %s a name and a reason in tuning.go or limits.go", files.Position(literal.Pos()), literal.Value)
				}
			}
		}
	}
	if t.Logf("%d tuned numbers", tuned); tuned == 0 || tuned > most {
		t.Errorf("want at most %d", most)
	}
}
