(* A function of our own and one of the library's. *)
let[@inline never] book total amount = total + amount
let () = print_int (List.fold_left book 0 [ 1; 2; 3 ])
