package plan

// Crowded reports whether so many nodes have taken enough of a pod range, with room for so many, to be worth a
// warning. A range with room for only a few was chosen for that number.
func Crowded(nodes, room int) bool { return room >= 16 && nodes*5 >= room*4 }
