(* raise, raise_notrace and nested handlers. See probe.h for what probe prints. *)
let[@inline never] probe (stack : string) : unit = print_endline stack

let[@inline never] rec dive (traced : bool) (depth : int) : int =
  if depth > 1 then 1 + dive traced (depth - 1)
  else if traced then raise Exit
  else raise_notrace Exit

let[@inline never] passes (traced : bool) : int =
  try dive traced 5 with Not_found -> 0

let[@inline never] reraises (traced : bool) : int =
  try passes traced
  with Exit ->
    probe "catches;reraises";
    raise Exit

let[@inline never] catches () : unit =
  for round = 1 to 4 do
    (try ignore (reraises (round mod 2 = 0)) with Exit -> probe "catches");
    probe "catches"
  done

let () = catches ()
