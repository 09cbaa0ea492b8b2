// Package manualtest reads the README and docs/, so that tests can hold them against the product.
package manualtest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/russross/blackfriday/v2"
)

// Page is one Markdown file.
type Page struct {
	Path string
	// Blocks are its code blocks, fenced or indented.
	Blocks []Block
	// Spans are the pieces of code within its sentences and tables.
	Spans []string
	// Links are the targets of its links and images.
	Links []string
	// Anchors are those of its headings, as GitHub makes them.
	Anchors []string
}

// Block is a code block. An indented one has no Language.
type Block struct {
	Language, Text string
}

// Pages reads the manual of the checkout at root. The README comes first.
func Pages(t *testing.T, root string) []Page {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("%s has no docs: %v", root, err)
	}
	var pages []Page
	for _, path := range append([]string{filepath.Join(root, "README.md")}, paths...) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pages = append(pages, parse(path, text))
	}
	return pages
}

func parse(path string, text []byte) Page {
	page := Page{Path: path}
	parser := blackfriday.New(blackfriday.WithExtensions(blackfriday.FencedCode | blackfriday.Tables | blackfriday.NoIntraEmphasis))
	parser.Parse(text).Walk(func(n *blackfriday.Node, entering bool) blackfriday.WalkStatus {
		switch {
		case !entering:
		case n.Type == blackfriday.CodeBlock:
			page.Blocks = append(page.Blocks, Block{Language: string(n.Info), Text: string(n.Literal)})
		case n.Type == blackfriday.Code:
			page.Spans = append(page.Spans, string(n.Literal))
		case n.Type == blackfriday.Link, n.Type == blackfriday.Image:
			page.Links = append(page.Links, string(n.Destination))
		case n.Type == blackfriday.Heading:
			page.Anchors = append(page.Anchors, anchor(n))
		}
		return blackfriday.GoToNext
	})
	return page
}

var punctuation = regexp.MustCompile(`[^\pL\pN _-]`)

func anchor(heading *blackfriday.Node) string {
	var title []byte
	heading.Walk(func(n *blackfriday.Node, _ bool) blackfriday.WalkStatus {
		title = append(title, n.Literal...)
		return blackfriday.GoToNext
	})
	return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(string(title)), ""), " ", "-")
}
