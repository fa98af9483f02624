SELECT to_jsonb(t) || jsonb_build_object('seconds_left', date_part('epoch', time_left)) FROM recast.transforms t
