package manifests

import (
	"bytes"
	"encoding/json"
	"slices"
)

// covers reports whether a stored value says all that a wanted one does. A map may have more keys,
// as the server's defaults; a list must have the same items. In doubt it says no.
func covers(stored, wanted json.RawMessage) bool {
	var storedMap, wantedMap map[string]json.RawMessage
	if json.Unmarshal(stored, &storedMap) == nil && json.Unmarshal(wanted, &wantedMap) == nil {
		for key, value := range wantedMap {
			if !covers(storedMap[key], value) {
				return false
			}
		}
		return true
	}
	var storedList, wantedList []json.RawMessage
	if json.Unmarshal(stored, &storedList) == nil && json.Unmarshal(wanted, &wantedList) == nil {
		return slices.EqualFunc(storedList, wantedList, covers)
	}
	return bytes.Equal(stored, wanted)
}
