// Package timeheap keeps values in order of time.
package timeheap

// Item is a value that is due At some time. Of two at one time, the lower Rank comes first.
type Item[T any] struct {
	At, Rank int64
	Value    T
}

// Before reports whether i comes before other.
func (i *Item[T]) Before(other *Item[T]) bool {
	return i.At < other.At || i.At == other.At && i.Rank < other.Rank
}

// Heap has its first item at index 0. Unlike container/heap, it allocates nothing for an item.
type Heap[T any] []Item[T]

// Push adds an item.
func (h *Heap[T]) Push(item Item[T]) {
	*h = append(*h, item)
	items := *h
	for i := len(items) - 1; i > 0 && items[i].Before(&items[(i-1)/2]); i = (i - 1) / 2 {
		items[i], items[(i-1)/2] = items[(i-1)/2], items[i]
	}
}

// Pop removes the first item, and returns its value.
func (h *Heap[T]) Pop() T {
	items, last := *h, len(*h)-1
	first := items[0].Value
	items[0], items[last] = items[last], Item[T]{}
	items = items[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && items[child+1].Before(&items[child]) {
			child++
		}
		if !items[child].Before(&items[i]) {
			break
		}
		items[i], items[child] = items[child], items[i]
	}
	*h = items
	return first
}
