package durable

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

// holds checks a folder for one file, with nothing left beside it.
func holds(t *testing.T, path, content string, mode fs.FileMode) {
	t.Helper()
	entries := must.Get(os.ReadDir(filepath.Dir(path)))
	if len(entries) != 1 || !Holds(path, []byte(content)) || must.Get(os.Stat(path)).Mode() != mode {
		t.Errorf("the folder has %v, and the file %q", entries, must.Get(os.ReadFile(path)))
	}
}

func TestAWriteThatFailsLeavesTheOldContent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "file")
	must.Do(Write(path, 0o640, []byte("old")))
	broken := errors.New("broken")
	if err := Copy(path, 0o600, io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken))); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
	holds(t, path, "old", 0o640)
}

func TestWhatACrashLeftIsWrittenOver(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	crashed := must.Get(Create(path, 0o644))
	defer crashed.Close()
	must.Get(crashed.WriteString("a longer text"))
	must.Do(Write(path, 0o600, []byte("new")))
	holds(t, path, "new", 0o600)
}

func TestOfSeveralWhoWriteANewFileOneWins(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secrets")
	errs := make([]error, 8)
	var writers sync.WaitGroup
	for i := range errs {
		writers.Go(func() { errs[i] = WriteNew(path, fmt.Append(nil, i), 0o600) })
	}
	writers.Wait()
	winner := slices.Index(errs, nil)
	for i, err := range errs {
		if i != winner && !errors.Is(err, fs.ErrExist) {
			t.Errorf("writer %d got %v", i, err)
		}
	}
	holds(t, path, fmt.Sprint(winner), 0o600)
}

func TestReplaceWritesThroughALink(t *testing.T) {
	target, link := filepath.Join(t.TempDir(), "target"), filepath.Join(t.TempDir(), "link")
	must.Do(errors.Join(Write(target, 0o644, []byte("old")), Symlink(target, link), Replace(link, []byte("new"), 0o600)))
	holds(t, target, "new", 0o600)
}

func TestStateFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.json")
	if state, err := Load[[]int](path); state != nil || err != nil {
		t.Errorf("a missing file gives %v and %v", state, err)
	}
	must.Do(Save(path, []int{1, 2}))
	if state := must.Get(Load[[]int](path)); !slices.Equal(state, []int{1, 2}) {
		t.Errorf("got %v", state)
	}
	for _, content := range []string{"", `{"format":1,"state":[1,`, `{"format":2,"state":[1]}`, `{"format":1,"state":[1,"x"]}`} {
		must.Do(os.WriteFile(path, []byte(content), 0o600))
		if state, err := Load[[]int](path); state != nil || !errors.Is(err, ErrUnreadable) {
			t.Errorf("%q gives %v and %v", content, state, err)
		}
	}
}
